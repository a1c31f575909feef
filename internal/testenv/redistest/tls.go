package redistest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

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
	if err := writeCertificate(s.CertFile, s.KeyFile); err != nil {
		t.Fatal(err)
	}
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

func writeCertificate(certFile, keyFile string) error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	template := &x509.Certificate{
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, IsCA: true, BasicConstraintsValid: true,
	}
	template.Subject.CommonName = "redistest"
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return err
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return err
	}
	if err := os.WriteFile(certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), 0o600); err != nil {
		return err
	}
	return os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}), 0o600)
}
