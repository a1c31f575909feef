package gateway

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/flyball/flyball/internal/httpx"
	"github.com/flyball/flyball/internal/httpx/listen"
	"github.com/flyball/flyball/internal/testenv"
)

// brief is a timeout that a test waits out. No test depends on anything happening within it.
const brief = 150 * time.Millisecond

// A rig is a Server and a Proxy in front of an upstream. Set its first fields, then call start.
type rig struct {
	timeouts  listen.Timeouts
	upstream  Upstream
	caller    Caller
	tlsConfig *tls.Config
	path      path

	addr     string
	server   *listen.Server
	proxy    *Proxy
	log      syncBuffer
	inFlight atomic.Int64
}

func (g *rig) start(t *testing.T, upstreamURL string) *rig {
	t.Helper()
	log := slog.New(slog.NewTextHandler(&g.log, nil))
	g.upstream.URL, _ = url.Parse(upstreamURL)
	g.caller.Identity.Plan = "free"
	proxy := NewProxy(g.upstream, log)
	g.proxy = proxy
	if g.path.netHTTP {
		proxy.speaksHTTP2.Store(true)
	}
	g.server = listen.NewServer(func(w *httpx.Writer, r *http.Request) {
		g.inFlight.Add(1)
		defer g.inFlight.Add(-1)
		if !isForwardable(r) {
			badTarget.Write(w)
			return
		}
		switch failure := proxy.Forward(w, r, g.caller); {
		case failure == nil:
		case failure.Status == 0:
			panic(http.ErrAbortHandler)
		default:
			failure.Reply(w, r)
		}
	}, g.tlsConfig, g.timeouts, log)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	g.addr = listener.Addr().String()
	go func() { _ = g.server.Serve(listener) }()
	t.Cleanup(func() {
		_ = g.server.Shutdown(t.Context())
		proxy.Close()
	})
	return g
}

// serveUpstream speaks HTTP/1 and h2c, and returns its URL.
func serveUpstream(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewUnstartedServer(handler)
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetHTTP1(true)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	t.Cleanup(server.Close)
	return server.URL
}

// A rawConn sends exact bytes.
type rawConn struct {
	net.Conn
	*bufio.Reader
	t *testing.T
}

func (g *rig) dial(t *testing.T, request string) *rawConn {
	t.Helper()
	conn, err := net.Dial("tcp", g.addr)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(testenv.Patience))
	c := &rawConn{conn, bufio.NewReader(conn), t}
	c.send(request)
	return c
}

func (c *rawConn) send(text string) { _, _ = io.WriteString(c.Conn, text) }

func (c *rawConn) header() *http.Response {
	c.t.Helper()
	response, err := http.ReadResponse(c.Reader, nil)
	if err != nil {
		c.t.Fatal(err)
	}
	return response
}

func (c *rawConn) response() (*http.Response, string) {
	c.t.Helper()
	response := c.header()
	return response, readAll(c.t, response.Body)
}

func (c *rawConn) waitForClose() {
	c.t.Helper()
	if _, err := io.Copy(io.Discard, c.Reader); err != nil && err.(net.Error).Timeout() { //nolint:errorlint // from a conn
		c.t.Fatal("the connection stayed open")
	}
}

func readAll(t *testing.T, r io.Reader) string {
	t.Helper()
	content, err := io.ReadAll(r)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

// overBothProtocols runs test with an HTTP/1 client and with an h2c one.
func overBothProtocols(t *testing.T, test func(*testing.T, *http.Client)) {
	for name, onlyHTTP2 := range map[string]bool{"HTTP1": false, "h2c": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			client := &http.Client{Transport: newTransport(onlyHTTP2), Timeout: testenv.Patience}
			t.Cleanup(client.CloseIdleConnections)
			test(t, client)
		})
	}
}

func (g *rig) do(t *testing.T, client *http.Client, method string, body io.Reader) *http.Response {
	t.Helper()
	request, _ := http.NewRequestWithContext(context.Background(), method, "http://"+g.addr, body)
	response, err := client.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { response.Body.Close() })
	return response
}

func await[T any](t *testing.T, what string, c <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-c:
	case <-time.After(testenv.Patience):
		t.Fatalf("gave up waiting for %s", what)
	}
	return value
}

type syncBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *syncBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(p)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

// newTransport is for the tests' own clients.
func newTransport(onlyHTTP2 bool) *http.Transport {
	transport := &http.Transport{Protocols: new(http.Protocols), DisableCompression: true}
	transport.Protocols.SetHTTP1(!onlyHTTP2)
	transport.Protocols.SetUnencryptedHTTP2(onlyHTTP2)
	return transport
}
