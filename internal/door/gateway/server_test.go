package gateway

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/flyball/flyball/internal/httpx/listen"
	"github.com/flyball/flyball/internal/testenv"
)

func drain(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }

func TestStalledConnectionsAreClosed(t *testing.T) {
	upstream := serveUpstream(t, drain)
	for name, c := range map[string]struct {
		timeouts listen.Timeouts
		sent     string
	}{
		"silent":      {listen.Timeouts{Header: brief}, ""},
		"slow header": {listen.Timeouts{Header: brief}, "GET / HTTP/1.1\r\nHost: a\r\n"},
		"idle":        {listen.Timeouts{Idle: brief}, "GET / HTTP/1.1\r\nHost: a\r\n\r\n"},
		"idle h2c":    {listen.Timeouts{Idle: brief}, "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\x00\x00\x00\x04\x00\x00\x00\x00\x00"},
		"unread body": {listen.Timeouts{Body: brief}, "POST * HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\n"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c.timeouts.Header, c.timeouts.Body = cmp.Or(c.timeouts.Header, time.Hour), cmp.Or(c.timeouts.Body, time.Hour)
			(&rig{timeouts: c.timeouts}).start(t, upstream).dial(t, c.sent).waitForClose()
		})
	}
}

func TestAnOversizedHeaderIsRefused(t *testing.T) {
	conn := new(rig).start(t, serveUpstream(t, drain)).dial(t, "GET / HTTP/1.1\r\nHost: a\r\nCookie: "+strings.Repeat("a", 2*listen.MaxHeaderBytes)+"\r\n\r\n")
	if status := conn.header().StatusCode; status != http.StatusRequestHeaderFieldsTooLarge {
		t.Errorf("got %d", status)
	}
}

type trickle struct{}

func (trickle) Read(p []byte) (int, error) {
	time.Sleep(brief / 10)
	return copy(p, "a"), nil
}

func TestATrickledBodyGets408(t *testing.T) {
	over(t, allPaths, func(t *testing.T, g *rig) {
		g.timeouts.Body = brief
		g.serve(t, drain)
		conn := g.dial(t, "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 1000000\r\n\r\n")
		go io.Copy(conn.Conn, trickle{}) //nolint:errcheck // ends with the connection
		if status := conn.header().StatusCode; status != http.StatusRequestTimeout {
			t.Errorf("HTTP/1: got %d", status)
		}
		if status := g.do(t, &http.Client{Transport: newTransport(true)}, http.MethodPost, trickle{}).StatusCode; status != http.StatusRequestTimeout {
			t.Errorf("h2c: got %d", status)
		}
		if log := g.log.String(); log != "" {
			t.Errorf("the upstream was blamed: %s", log)
		}
	})
}

func TestAMalformedBodyGets400(t *testing.T) {
	over(t, allPaths, func(t *testing.T, g *rig) {
		conn := g.serve(t, drain).dial(t, "POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\nxyz\r\n")
		if status := conn.header().StatusCode; status != http.StatusBadRequest {
			t.Errorf("got %d", status)
		}
	})
}

func TestAClientThatStopsReadingIsDropped(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, client *http.Client) {
		released := make(chan bool)
		g := (&rig{timeouts: listen.Timeouts{Write: 4 * brief}}).start(t, serveUpstream(t, func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.Copy(w, zeros{})
			close(released)
		}))
		client.Timeout = 0
		g.do(t, client, http.MethodGet, nil)
		await(t, "the upstream to be let go", released)
	})
}

func TestAStuckUpstreamGets504(t *testing.T) {
	over(t, http1Paths, func(t *testing.T, g *rig) {
		g.upstream.Timeout = brief
		g.serve(t, func(http.ResponseWriter, *http.Request) { <-t.Context().Done() })
		if status := g.dial(t, "GET / HTTP/1.1\r\nHost: a\r\n\r\n").header().StatusCode; status != http.StatusGatewayTimeout {
			t.Errorf("no response: got %d", status)
		}
		for _, size := range []int{1, 20_000} {
			request := fmt.Sprintf("PUT / HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n%s", size, strings.Repeat("a", size))
			if status := g.dial(t, request).header().StatusCode; status != http.StatusGatewayTimeout {
				t.Errorf("no response to %d bytes: got %d", size, status)
			}
		}
		conn := g.dial(t, "PUT / HTTP/1.1\r\nHost: a\r\nContent-Length: 1000000000000\r\n\r\n")
		go io.Copy(conn.Conn, zeros{}) //nolint:errcheck // ends with the connection
		if status := conn.header().StatusCode; status != http.StatusGatewayTimeout {
			t.Errorf("body not read: got %d", status)
		}
	})
}

// Here things must happen within the timeouts, so they are longer than brief.
var streamTimeouts = listen.Timeouts{Header: 2 * time.Second, Body: 2 * time.Second, Write: 2 * time.Second, Upstream: 2 * time.Second, Idle: 2 * time.Second}

const silence = 2500 * time.Millisecond

func TestAnEventStreamOutlastsEveryTimeout(t *testing.T) {
	t.Parallel()
	var streams []*http.Response // They are all opened first, so that their silences pass together.
	for _, p := range allPaths {
		g := &rig{path: p, timeouts: streamTimeouts, upstream: Upstream{Timeout: streamTimeouts.Upstream}}
		g.serve(t, func(w http.ResponseWriter, r *http.Request) {
			drain(w, r)
			w.Header().Set("Content-Type", "text/event-stream")
			_, _ = io.WriteString(w, "data: 1\n\n")
			w.(http.Flusher).Flush()
			time.Sleep(silence)
			_, _ = io.WriteString(w, "data: 2\n\n")
		})
		for _, onlyHTTP2 := range []bool{false, true} {
			client := &http.Client{Transport: newTransport(onlyHTTP2), Timeout: testenv.Patience}
			for _, body := range []io.Reader{nil, strings.NewReader("{}"), io.LimitReader(zeros{}, 2)} {
				streams = append(streams, g.do(t, client, http.MethodPost, body))
			}
		}
	}
	for i, response := range streams {
		if got := readAll(t, response.Body); got != "data: 1\n\ndata: 2\n\n" {
			t.Errorf("stream %d: got %q", i, got)
		}
	}
}

func echoWebSocket(w http.ResponseWriter, r *http.Request) {
	conn, buffered, _ := http.NewResponseController(w).Hijack()
	defer conn.Close()
	_, _ = fmt.Fprintf(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: %s\r\n\r\n", r.Header.Get("Upgrade"))
	_, _ = io.Copy(conn, buffered)
}

func (g *rig) openWebSocket(t *testing.T) *rawConn {
	t.Helper()
	conn := g.dial(t, "GET / HTTP/1.1\r\nHost: a\r\nConnection: keep-alive, Upgrade\r\nUpgrade: WebSocket\r\n\r\n")
	if status := conn.header().StatusCode; status != http.StatusSwitchingProtocols {
		t.Fatalf("got %d", status)
	}
	return conn
}

func TestAWebSocketOutlastsEveryTimeout(t *testing.T) {
	t.Parallel()
	upstream := strings.Replace(serveUpstream(t, echoWebSocket), "http", "h2c", 1)
	conn := (&rig{timeouts: streamTimeouts, upstream: Upstream{Timeout: streamTimeouts.Upstream}}).start(t, upstream).openWebSocket(t)
	time.Sleep(silence)
	conn.send("ping\n")
	if got, err := conn.ReadString('\n'); got != "ping\n" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestAWebSocketCarriesEarlyBytesAndAHalfClose(t *testing.T) {
	over(t, allPaths, func(t *testing.T, g *rig) {
		g.serve(t, echoWebSocket)
		conn := g.dial(t, "GET / HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\nearly ")
		if status := conn.header().StatusCode; status != http.StatusSwitchingProtocols {
			t.Fatalf("got %d", status)
		}
		conn.send("late")
		_ = conn.Conn.(*net.TCPConn).CloseWrite()
		if got := readAll(t, conn.Reader); got != "early late" {
			t.Errorf("got %q", got)
		}
	})
}

func TestASwitchToAnotherProtocolGets502(t *testing.T) {
	g := &rig{path: ownPaths[0]}
	g.serveRaw(t, func(conn net.Conn) {
		write(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n\r\n")
	})
	conn := g.dial(t, "GET /odd HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
	if status := conn.header().StatusCode; status != http.StatusBadGateway {
		t.Errorf("got %d", status)
	}
}

func TestShutdownLetsRequestsFinish(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, client *http.Client) {
		finish := make(chan bool)
		g := new(rig).start(t, serveUpstream(t, func(w http.ResponseWriter, r *http.Request) {
			if isWebSocket(r.Header) {
				echoWebSocket(w, r)
				return
			}
			w.(http.Flusher).Flush()
			<-finish
			_, _ = io.WriteString(w, "done")
		}))
		unused, webSocket, response := g.dial(t, ""), g.openWebSocket(t), g.do(t, client, http.MethodGet, nil)
		stopped := make(chan error)
		go func() { stopped <- g.server.Shutdown(t.Context()) }()
		unused.waitForClose()
		close(finish)
		if body := readAll(t, response.Body); body != "done" {
			t.Errorf("got %q", body)
		}
		if err := await(t, "the shutdown", stopped); err != nil {
			t.Error(err)
		}
		webSocket.waitForClose()
	})
}

func TestShutdownCutsWhatOutlastsIt(t *testing.T) {
	g := new(rig).start(t, serveUpstream(t, func(w http.ResponseWriter, r *http.Request) {
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	}))
	conn := g.dial(t, "GET / HTTP/1.1\r\nHost: a\r\n\r\n")
	conn.header()
	ctx, cancel := context.WithTimeout(t.Context(), brief)
	defer cancel()
	if err := g.server.Shutdown(ctx); err == nil {
		t.Error("no error says that a request was cut")
	}
	conn.waitForClose()
	testenv.Eventually(t, "the handler to return", func() bool { return g.inFlight.Load() == 0 })
}
