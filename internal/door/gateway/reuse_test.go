package gateway

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/flyball/flyball/internal/door/gateway/http1"
	"github.com/flyball/flyball/internal/testenv"
)

const (
	okResponse = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
	leak       = "HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\nleak"
	chunked    = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
)

// overHTTP1 holds our own client to what http.Transport does.
func overHTTP1(t *testing.T, name string, test func(*testing.T, *rig)) {
	t.Run(name, func(t *testing.T) { over(t, http1Paths, test) })
}

// A rawUpstream answers a request for /odd as it is told, and all others with okResponse.
type rawUpstream struct {
	opened, closed, odd atomic.Int64
}

// serveRaw starts the rig in front of a rawUpstream.
func (g *rig) serveRaw(t *testing.T, reply func(net.Conn)) *rawUpstream {
	listener, url := g.listenUpstream(t)
	g.start(t, url)
	u := new(rawUpstream)
	serve := func(conn net.Conn) {
		defer u.closed.Add(1)
		defer conn.Close()
		for reader := bufio.NewReader(conn); ; {
			switch request, err := http.ReadRequest(reader); {
			case err != nil:
				return
			case request.URL.Path == "/odd":
				u.odd.Add(1)
				reply(conn)
			default:
				write(conn, okResponse)
			}
		}
	}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			u.opened.Add(1)
			go serve(conn)
		}
	}()
	return u
}

func write(w io.Writer, text string) { _, _ = io.WriteString(w, text) }

func (u *rawUpstream) waitForClose(t *testing.T) {
	t.Helper()
	testenv.Eventually(t, "the upstream's connection to close", func() bool { return u.closed.Load() > 0 })
}

// ask returns the final status and the body, or "cut", once the gateway is done with the request.
func (g *rig) ask(t *testing.T, method, path string) string {
	t.Helper()
	defer testenv.Eventually(t, "the handler to return", func() bool { return g.inFlight.Load() == 0 })
	conn := g.dial(t, method+" "+path+" HTTP/1.1\r\nHost: a\r\n\r\n")
	for {
		response, err := http.ReadResponse(conn.Reader, &http.Request{Method: method})
		if err != nil {
			return "cut"
		}
		switch body, err := io.ReadAll(response.Body); {
		case err != nil:
			return "cut"
		case response.StatusCode >= http.StatusInternalServerError:
			return fmt.Sprint(response.StatusCode)
		case response.StatusCode >= http.StatusOK:
			return fmt.Sprintf("%d%s", response.StatusCode, body)
		}
	}
}

func (g *rig) wantOK(t *testing.T) {
	t.Helper()
	if got := g.ask(t, "GET", "/"); got != "200ok" {
		t.Errorf("an ordinary request got %q", got)
	}
}

func TestOnlyACleanConnectionIsReused(t *testing.T) {
	const kept, dropped, halfClosed = 0, 1, 2
	for _, c := range []struct {
		name, method, reply, want string
		fate                      int
	}{
		{"with a length", "GET", okResponse, "200ok", kept},
		{"chunked", "GET", chunked + "2\r\nok\r\n0\r\n\r\n", "200ok", kept},
		{"with a trailer", "GET", chunked + "2\r\nok\r\n0\r\nA: b\r\n\r\n", "200ok", kept},
		{"no content", "GET", "HTTP/1.1 204 No Content\r\n\r\n", "204", kept},
		{"not modified", "GET", "HTTP/1.1 304 Not Modified\r\nContent-Length: 9\r\n\r\n", "304", kept},
		{"HEAD", "HEAD", "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n", "200", kept},
		{"chunked HEAD", "HEAD", chunked, "200", kept},
		{"after 1xx", "GET", "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n" + okResponse, "200ok", kept},

		{"to be closed", "GET", "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 0\r\n\r\n", "200", dropped},
		{"HTTP 1.0", "GET", "HTTP/1.0 200 OK\r\nContent-Length: 0\r\n\r\n", "200", dropped},
		{"too long", "GET", okResponse + leak, "200ok", dropped},
		{"more after the last chunk", "GET", chunked + "0\r\n\r\n" + leak, "200", dropped},
		{"no content with a body", "GET", "HTTP/1.1 204 No Content\r\n\r\n" + leak, "204", dropped},
		{"HEAD with a body", "HEAD", "HTTP/1.1 200 OK\r\nContent-Length: 42\r\n\r\n" + leak, "200", dropped},
		{"a bad chunk", "GET", chunked + "xyz\r\n", "cut", dropped},
		{"two lengths", "GET", "HTTP/1.1 200 OK\r\nContent-Length: 0\r\nContent-Length: 42\r\n\r\n", "502", dropped},
		{"not HTTP", "GET", "SSH-2.0\r\n", "502", dropped},
		{"an unasked switch", "GET", "HTTP/1.1 101 Switching Protocols\r\n\r\n", "502", dropped},
		{"an oversized header", "GET", "HTTP/1.1 204 No Content\r\nA: " + strings.Repeat("a", http1.MaxHeaderBytes) + "\r\n\r\n", "502", dropped},

		{"whole", "GET", okResponse, "200ok", halfClosed},
		{"no length", "GET", "HTTP/1.1 200 OK\r\n\r\nok", "200ok", halfClosed},
		{"half a header", "GET", "HTTP/1.1 200 OK\r\nContent-", "502", halfClosed},
		{"half a body", "GET", strings.TrimSuffix(okResponse, "k"), "cut", halfClosed},
	} {
		overHTTP1(t, c.name, func(t *testing.T, g *rig) {
			u := g.serveRaw(t, func(conn net.Conn) {
				if write(conn, c.reply); c.fate == halfClosed {
					_ = conn.(interface{ CloseWrite() error }).CloseWrite()
				}
			})
			g.wantOK(t)
			if got := g.ask(t, c.method, "/odd"); got != c.want || u.odd.Load() != 1 {
				t.Errorf("sent %d times, and got %q, want %q", u.odd.Load(), got, c.want)
			}
			if c.fate != kept && g.path.netHTTP { // it finds out on another goroutine
				u.waitForClose(t)
			}
			if g.wantOK(t); (u.opened.Load() == 1) != (c.fate == kept) {
				t.Errorf("%d connections were opened", u.opened.Load())
			}
		})
	}
}

func reset(conn net.Conn) {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	if socket, ok := conn.(*net.TCPConn); ok {
		_ = socket.SetLinger(0)
	}
	conn.Close()
}

func TestWhatHappensToAnIdleConnectionReachesNoClient(t *testing.T) {
	for name, misbehave := range map[string]func(net.Conn){
		"a hang-up":       func(conn net.Conn) { conn.Close() },
		"a reset":         reset,
		"a late timeout":  func(conn net.Conn) { write(conn, "HTTP/1.1 408 Timeout\r\nContent-Length: 0\r\n\r\n") },
		"a late response": func(conn net.Conn) { write(conn, leak) },
	} {
		overHTTP1(t, name, func(t *testing.T, g *rig) {
			idle := make(chan net.Conn, 1)
			u := g.serveRaw(t, func(conn net.Conn) {
				write(conn, okResponse)
				idle <- conn
			})
			g.ask(t, "GET", "/odd")
			misbehave(<-idle)
			method := "POST"    // It would not be repeated.
			if g.path.netHTTP { // It finds out on another goroutine.
				method = "GET"
				u.waitForClose(t)
			}
			if got := g.ask(t, method, "/"); got != "200ok" {
				t.Errorf("got %q", got)
			}
		})
	}
}

func TestOnlyASafeRequestThatCrossesAHangUpIsRepeated(t *testing.T) {
	for _, c := range []struct{ name, method, rest, want string }{
		{"GET", "GET", "\r\n", "ok"},
		{"OPTIONS", "OPTIONS", "\r\n", "ok"},
		{"POST", "POST", "\r\n", "bad_gateway"},
		{"with a key", "POST", "Idempotency-Key: a\r\n\r\n", "ok"},
		{"with a key and a body", "POST", "Idempotency-Key: a\r\nContent-Length: 1\r\n\r\na", "bad_gateway"},
		{"GET with a body", "GET", "Content-Length: 1\r\n\r\na", "bad_gateway"},
	} {
		overHTTP1(t, c.name, func(t *testing.T, g *rig) {
			var hungUp atomic.Bool
			g.serveRaw(t, func(conn net.Conn) {
				if hungUp.Swap(true) {
					write(conn, okResponse)
				} else {
					conn.Close()
				}
			})
			g.wantOK(t)
			_, got := g.dial(t, c.method+" /odd HTTP/1.1\r\nHost: a\r\n"+c.rest).response()
			if !strings.Contains(got, c.want) {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestTheRestOfAnAbandonedResponseReachesNoClient(t *testing.T) {
	for name, begun := range map[string]string{"no header": "", "no body": "HTTP/1.1 200 OK\r\nContent-Length: 42\r\n\r\n"} {
		overHTTP1(t, name, func(t *testing.T, g *rig) {
			u := g.serveRaw(t, func(conn net.Conn) { writeThenLeak(conn, begun) })
			client := g.dial(t, "GET /odd HTTP/1.1\r\nHost: a\r\n\r\n")
			testenv.Eventually(t, "the request", func() bool { return u.odd.Load() == 1 })
			client.Close()
			u.waitForClose(t)
			g.wantOK(t)
		})
	}
}

// writeThenLeak finishes its response only when another request comes.
func writeThenLeak(conn net.Conn, begun string) {
	write(conn, begun)
	if _, err := conn.Read(make([]byte, 1)); err == nil {
		write(conn, leak)
	}
}

func TestATimedOutRequestIsNotRepeatedAndLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	overHTTP1(t, "GET", func(t *testing.T, g *rig) {
		g.upstream.Timeout = streamTimeouts.Upstream
		u := g.serveRaw(t, func(conn net.Conn) { writeThenLeak(conn, "") })
		g.wantOK(t)
		if got := g.ask(t, "GET", "/odd"); got != "504" || u.odd.Load() != 1 {
			t.Errorf("sent %d times, and got %q", u.odd.Load(), got)
		}
		g.wantOK(t)
	})
}

func TestEachClientGetsItsOwnResponseAmidHangUps(t *testing.T) {
	echoPath := func(w http.ResponseWriter, r *http.Request) {
		drain(w, r)
		for range 3 {
			write(w, r.URL.Path)
			if strings.HasSuffix(r.URL.Path, "0") {
				w.(http.Flusher).Flush()
				time.Sleep(time.Millisecond)
			}
		}
	}
	over(t, http1Paths, func(t *testing.T, g *rig) {
		g.serve(t, echoPath)
		var callers sync.WaitGroup
		for caller := range uint64(16) {
			callers.Go(func() {
				random, client := rand.New(rand.NewPCG(1, caller)), &http.Client{Transport: new(http.Transport)}
				defer client.CloseIdleConnections()
				for i := range 100 {
					path, patience := fmt.Sprintf("/%d/%d", caller, i), testenv.Patience
					if random.IntN(3) == 0 {
						patience = time.Duration(random.IntN(3000)) * time.Microsecond
					}
					got, err := fetch(client, "http://"+g.addr+path, []int{0, 0, 100, 20_000}[random.IntN(4)], patience)
					if want := strings.Repeat(path, 3); got != want && (patience == testenv.Patience || err == nil || !strings.HasPrefix(want, got)) {
						t.Errorf("%s got %q, %v", path, got, err)
					}
				}
			})
		}
		callers.Wait()
	})
}

func fetch(client *http.Client, url string, bodySize int, patience time.Duration) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	request, _ := http.NewRequestWithContext(ctx, http.MethodGet, url, bytes.NewReader(make([]byte, bodySize)))
	response, err := client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return string(body), err
}
