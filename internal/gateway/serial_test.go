package gateway

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/flyball/flyball/internal/testenv"
)

const okResponse = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"

// serveRaw answers the first request with reply, and all others with okResponse. It counts its connections.
func serveRaw(t *testing.T, reply func(net.Conn)) (url string, connections *atomic.Int64) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	var requests atomic.Int64
	connections = new(atomic.Int64)
	serve := func(conn net.Conn) {
		defer conn.Close()
		for reader := bufio.NewReader(conn); ; {
			if _, err := http.ReadRequest(reader); err != nil {
				return
			}
			if requests.Add(1) == 1 {
				reply(conn)
			} else {
				_, _ = io.WriteString(conn, okResponse)
			}
		}
	}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			connections.Add(1)
			go serve(conn)
		}
	}()
	return "http://" + listener.Addr().String(), connections
}

func (g *rig) get(t *testing.T) (int, string) {
	response, body := g.dial(t, "GET / HTTP/1.1\r\nHost: a\r\n\r\n").response()
	testenv.Eventually(t, "the handler to return", func() bool { return g.server.inFlight.Load() == 0 })
	return response.StatusCode, body
}

func TestOnlyACleanConnectionIsReused(t *testing.T) {
	const leak = "HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\nleak"
	for name, c := range map[string]struct {
		reply       string
		status      int
		connections int64
	}{
		"with a length":     {okResponse, 200, 1},
		"chunked":           {"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n", 200, 1},
		"no content":        {"HTTP/1.1 204 No Content\r\n\r\n", 204, 1},
		"to be closed":      {"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 0\r\n\r\n", 200, 2},
		"too long":          {okResponse + leak, 200, 2},
		"not HTTP":          {"SSH-2.0\r\n", 502, 2},
		"an unasked switch": {"HTTP/1.1 101 Switching Protocols\r\n\r\n", 502, 2},
		"an endless header": {"HTTP/1.1 200 OK\r\nA: " + strings.Repeat("a", 2*maxResponseHeaderBytes), 502, 2},
	} {
		url, connections := serveRaw(t, func(conn net.Conn) { _, _ = io.WriteString(conn, c.reply) })
		g := new(rig).start(t, url)
		first, _ := g.get(t)
		if _, second := g.get(t); first != c.status || second != "ok" || connections.Load() != c.connections {
			t.Errorf("%s: got %d, then %q, on %d connections", name, first, second, connections.Load())
		}
	}
}

func TestWhatHappensToAnIdleConnectionReachesNoClient(t *testing.T) {
	for name, misbehave := range map[string]func(net.Conn){
		"a hang-up":      func(conn net.Conn) { conn.Close() },
		"a late message": func(conn net.Conn) { _, _ = io.WriteString(conn, "HTTP/1.1 408 Timeout\r\nContent-Length: 0\r\n\r\n") },
	} {
		idle := make(chan net.Conn, 1)
		url, _ := serveRaw(t, func(conn net.Conn) {
			_, _ = io.WriteString(conn, okResponse)
			idle <- conn
		})
		g := new(rig).start(t, url)
		g.get(t)
		misbehave(<-idle)
		if status, body := g.get(t); body != "ok" {
			t.Errorf("after %s: got %d %q", name, status, body)
		}
	}
}

func TestARequestThatCrossesAHangUpIsRepeated(t *testing.T) {
	url, _ := serveRaw(t, func(conn net.Conn) {
		_, _ = io.WriteString(conn, okResponse)
		_, _ = conn.Read(make([]byte, 1))
		conn.Close()
	})
	g := new(rig).start(t, url)
	g.get(t)
	if status, body := g.get(t); body != "ok" {
		t.Errorf("got %d %q", status, body)
	}
}

func TestIdleConnectionsAreClosedInTheEnd(t *testing.T) {
	transport := &serialTransport{addr: strings.TrimPrefix(serveUpstream(t, drain), "http://")}
	defer transport.idle.close()
	response, err := (&http.Client{Transport: transport}).Head("http://" + transport.addr)
	if err != nil {
		t.Fatal(err)
	}
	readAll(t, response.Body)
	response.Body.Close()
	for _, want := range []int{1, 0} {
		if transport.idle.reap(); len(transport.idle.conns) != want {
			t.Errorf("%d are kept, want %d", len(transport.idle.conns), want)
		}
	}
}
