package redistest

import (
	"path/filepath"
	"testing"

	"github.com/flyball/flyball/internal/testenv"
)

// A TLSServer also listens for TLS, where it asks clients for a certificate.
// One self-signed certificate serves as the authority's, the server's and the client's.
type TLSServer struct {
	*Server
	TLSAddr, CertFile, KeyFile string
}

// StartTLS is Start with a TLS port beside the plain one.
func StartTLS(t testing.TB, args ...string) *TLSServer {
	t.Helper()
	dir := t.TempDir()
	s := &TLSServer{TLSAddr: testenv.FreeAddr(t), CertFile: filepath.Join(dir, "cert.pem"), KeyFile: filepath.Join(dir, "key.pem")}
	testenv.WriteCertificate(t, s.CertFile, s.KeyFile)
	s.Server = Start(t, append([]string{
		"--tls-port", port(s.TLSAddr), "--tls-cert-file", s.CertFile, "--tls-key-file", s.KeyFile, "--tls-ca-cert-file", s.CertFile,
	}, args...)...)
	testenv.WaitForListener(t, s.TLSAddr)
	return s
}

// AddUser creates an ACL user, with rules such as "~flyball:*" and "+@all".
func (s *Server) AddUser(name, password string, rules ...string) {
	s.t.Helper()
	s.Do(append([]string{"ACL", "SETUSER", name, "on", ">" + password}, rules...)...)
}
