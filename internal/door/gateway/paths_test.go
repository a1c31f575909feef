package gateway

import (
	"crypto/tls"
	"crypto/x509"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"testing"
)

// A path is one way from the gateway to an upstream.
type path struct {
	name, scheme string
	http2        bool
	netHTTP      bool // HTTP/1.1 goes through http.Transport, as when an upstream stops choosing HTTP/2.
}

var (
	ownPaths   = []path{{name: "plain", scheme: "http"}, {name: "TLS", scheme: "https"}, {name: "unix", scheme: "unix"}}
	http1Paths = append([]path{{name: "net_http", scheme: "http", netHTTP: true}}, ownPaths...)
	allPaths   = append([]path{{name: "h2c", scheme: "h2c", http2: true}, {name: "h2", scheme: "https", http2: true}}, http1Paths...)
)

// over runs test for each of paths, with a rig that it has to start.
func over(t *testing.T, paths []path, test func(*testing.T, *rig)) {
	for _, p := range paths {
		t.Run(p.name, func(t *testing.T) {
			t.Parallel()
			test(t, &rig{path: p})
		})
	}
}

// overEverything runs test for each path and each protocol of a client.
func overEverything(t *testing.T, test func(*testing.T, *rig, *http.Client)) {
	overBothProtocols(t, func(t *testing.T, client *http.Client) {
		over(t, allPaths, func(t *testing.T, g *rig) { test(t, g, client) })
	})
}

// credentials returns an upstream's TLS settings, and those that trust it.
var credentials = sync.OnceValues(func() (server, client *tls.Config) {
	model := httptest.NewTLSServer(nil)
	defer model.Close()
	client = &tls.Config{RootCAs: x509.NewCertPool()}
	client.RootCAs.AddCert(model.Certificate())
	return &tls.Config{Certificates: model.TLS.Certificates}, client
})

// listenUpstream returns a listener at the end of the rig's path, and its URL.
func (g *rig) listenUpstream(t *testing.T) (net.Listener, string) {
	t.Helper()
	network, address := "tcp", "127.0.0.1:0"
	if g.path.scheme == "unix" {
		dir, _ := os.MkdirTemp("", "up") // That of t.TempDir is too long for a socket.
		t.Cleanup(func() { _ = os.RemoveAll(dir) })
		network, address = "unix", filepath.Join(dir, "s")
	}
	listener, err := net.Listen(network, address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	url := g.path.scheme + "://" + listener.Addr().String()
	if g.path.scheme != "https" {
		return listener, url
	}
	server, client := credentials()
	g.upstream.TLS, server = client, server.Clone()
	if g.path.http2 {
		server.NextProtos = []string{"h2"}
	}
	return tls.NewListener(listener, server), url
}

// serveUpstream returns the URL of an upstream at the end of the rig's path.
func (g *rig) serveUpstream(t *testing.T, handler http.HandlerFunc) string {
	t.Helper()
	listener, url := g.listenUpstream(t)
	server := &http.Server{Handler: handler, Protocols: new(http.Protocols), ErrorLog: log.New(io.Discard, "", 0)}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetHTTP2(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	return url
}

// serve starts the rig in front of handler.
func (g *rig) serve(t *testing.T, handler http.HandlerFunc) *rig {
	t.Helper()
	return g.start(t, g.serveUpstream(t, handler))
}
