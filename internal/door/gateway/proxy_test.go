package gateway

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/flyball/flyball/internal/door/gateway/http1"
	"github.com/flyball/flyball/internal/httpx"
	"github.com/flyball/flyball/internal/sparselog"
	"github.com/flyball/flyball/internal/testenv"
)

func TestResponseIsUnchanged(t *testing.T) {
	overEverything(t, func(t *testing.T, g *rig, client *http.Client) {
		g.serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header()["Content-Type"] = nil
			w.Header()["Set-Cookie"] = []string{"a=1", "b=2"}
			w.WriteHeader(http.StatusEarlyHints)
			w.Header().Set("Trailer", "Announced")
			w.WriteHeader(http.StatusTeapot)
			_, _ = io.WriteString(w, "<html>")
			w.Header().Set("Announced", "1")
			w.Header().Set(http.TrailerPrefix+"Late", "2")
		})
		response := g.do(t, client, http.MethodGet, nil)
		got := fmt.Sprint(response.StatusCode, readAll(t, response.Body), response.Header["Content-Type"], response.Header["Set-Cookie"], response.Trailer)
		if want := "418<html>[] [a=1 b=2] map[Announced:[1] Late:[2]]"; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	})
}

// Each line is sent only once the one before has come back, so any buffering would hang.
func TestBodiesStreamBothWaysAtOnce(t *testing.T) {
	overEverything(t, func(t *testing.T, g *rig, client *http.Client) {
		g.serve(t, func(w http.ResponseWriter, r *http.Request) {
			_ = http.NewResponseController(w).EnableFullDuplex()
			for lines := bufio.NewScanner(r.Body); lines.Scan(); w.(http.Flusher).Flush() {
				_, _ = fmt.Fprintln(w, lines.Text())
			}
		})
		body, send := io.Pipe()
		defer send.Close()
		go fmt.Fprintln(send, 0)
		echoes := bufio.NewScanner(g.do(t, client, http.MethodPost, body).Body)
		for i := range 20 {
			if !echoes.Scan() || echoes.Text() != fmt.Sprint(i) {
				t.Fatalf("line %d came back as %q, %v", i, echoes.Text(), echoes.Err())
			}
			_, _ = fmt.Fprintln(send, i+1)
		}
	})
}

func TestABodyStaysEndedOnceTheResponseStarts(t *testing.T) {
	handler := func(w *httpx.Writer, r *http.Request) {
		drain(w, r)
		w.Flush()
		_, err := r.Body.Read(make([]byte, 1))
		_, _ = fmt.Fprint(w, err)
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		httpx.ServePaced(w, r.WithContext(r.Context()), time.Minute, time.Minute, handler)
	}))
	defer server.Close()
	response, err := server.Client().Post(server.URL, "text/plain", strings.NewReader("{}"))
	if err != nil {
		t.Fatal(err)
	}
	if got := readAll(t, response.Body); got != "EOF" {
		t.Errorf("a further read got %s", got)
	}
}

func TestLargeBodies(t *testing.T) {
	overEverything(t, func(t *testing.T, g *rig, client *http.Client) {
		const size = 16 << 20
		g.serve(t, func(w http.ResponseWriter, r *http.Request) {
			n, _ := io.Copy(io.Discard, r.Body)
			_, _ = io.CopyN(w, zeros{}, n)
		})
		response := g.do(t, client, http.MethodPut, io.LimitReader(zeros{}, size))
		if n, err := io.Copy(io.Discard, response.Body); n != size || err != nil || response.Close {
			t.Errorf("got %d bytes, error %v, connection closed %v", n, err, response.Close)
		}
	})
}

func TestExpectContinue(t *testing.T) {
	over(t, allPaths, func(t *testing.T, g *rig) {
		g.serve(t, func(w http.ResponseWriter, r *http.Request) { _, _ = io.Copy(w, r.Body) })
		conn := g.dial(t, "PUT / HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\nContent-Length: 5\r\n\r\n")
		if status := conn.header().StatusCode; status != http.StatusContinue {
			t.Fatalf("got %d", status)
		}
		conn.send("hello")
		response, body := conn.response()
		for response.StatusCode == http.StatusContinue {
			response, body = conn.response()
		}
		if body != "hello" {
			t.Errorf("got %d %q", response.StatusCode, body)
		}
	})
}

func TestABodyIsNotAskedForUntilTheUpstreamWantsIt(t *testing.T) {
	over(t, allPaths, func(t *testing.T, g *rig) {
		g.serve(t, func(w http.ResponseWriter, _ *http.Request) {
			time.Sleep(brief / 5)
			w.WriteHeader(http.StatusUnauthorized)
		})
		start := time.Now()
		status := g.dial(t, "PUT / HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\nContent-Length: 5\r\n\r\n").header().StatusCode
		if status != http.StatusUnauthorized && time.Since(start) < http1.ContinueTimeout {
			t.Errorf("got %d", status)
		}
	})
}

func TestABrokenResponseIsNotPassedOffAsWhole(t *testing.T) {
	overEverything(t, func(t *testing.T, g *rig, client *http.Client) {
		g.serve(t, func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, "part")
			w.(http.Flusher).Flush()
			panic(http.ErrAbortHandler)
		})
		if response, err := client.Get("http://" + g.addr); err == nil {
			defer response.Body.Close()
			if body, err := io.ReadAll(response.Body); err == nil {
				t.Errorf("got %q and no error", body)
			}
		}
	})
}

func TestAHangUpReachesTheUpstream(t *testing.T) {
	over(t, allPaths, func(t *testing.T, g *rig) {
		arrived, cancelled := make(chan bool), make(chan bool)
		g.serve(t, func(_ http.ResponseWriter, r *http.Request) {
			close(arrived)
			<-r.Context().Done()
			close(cancelled)
		})
		conn := g.dial(t, "GET / HTTP/1.1\r\nHost: a\r\n\r\n")
		await(t, "the request", arrived)
		conn.Close()
		await(t, "the cancellation", cancelled)
		testenv.Eventually(t, "the handler to return", func() bool { return g.inFlight.Load() == 0 })
		if log := g.log.String(); log != "" {
			t.Errorf("a hang-up was logged: %s", log)
		}
	})
}

func TestAFloodOfFailuresIsLoggedSparselyAndWithoutSecrets(t *testing.T) {
	g := new(rig).start(t, "http://"+testenv.FreeAddr(t))
	start := time.Now()
	conn := g.dial(t, "")
	for range 200 {
		conn.send("GET /reset/s3cret?key=s3cret HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer s3cret\r\n\r\n")
		if response, body := conn.response(); response.StatusCode != http.StatusBadGateway || !strings.Contains(body, `"bad_gateway"`) {
			t.Fatalf("got %d %s", response.StatusCode, body)
		}
	}
	log := g.log.String()
	if lines := strings.Count(log, "\n"); lines < 1 || lines > 1+int(time.Since(start)/sparselog.Interval) || strings.Contains(log, "s3cret") {
		t.Errorf("the log is:\n%s", log)
	}
}

func TestTLSOnBothSides(t *testing.T) {
	upstream := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprint(w, r.Proto, " ", r.Header.Get("X-Forwarded-Proto"))
	}))
	upstream.EnableHTTP2 = true
	upstream.StartTLS()
	defer upstream.Close()
	trusting := &tls.Config{RootCAs: x509.NewCertPool()}
	trusting.RootCAs.AddCert(upstream.Certificate())

	for want, upstreamTLS := range map[string]*tls.Config{"HTTP/2.0 https": trusting, "bad_gateway": nil} {
		g := (&rig{tlsConfig: &tls.Config{Certificates: upstream.TLS.Certificates}, upstream: Upstream{TLS: upstreamTLS}}).start(t, upstream.URL)
		response, err := upstream.Client().Get("https://" + g.addr)
		if err != nil {
			t.Fatal(err)
		}
		if got := readAll(t, response.Body); response.ProtoMajor != 2 || !strings.Contains(got, want) {
			t.Errorf("got %s %q, want %q", response.Proto, got, want)
		}
	}
}

func TestOnlyEndToEndFieldsComeBack(t *testing.T) {
	const hops = "Connection: x-hop\r\nX-Hop: 1\r\nKeep-Alive: timeout=5\r\nProxy-Authenticate: Basic\r\nUpgrade: h2c\r\n"
	over(t, http1Paths, func(t *testing.T, g *rig) {
		g.serveRaw(t, func(conn net.Conn) {
			write(conn, "HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n"+hops+"\r\nHTTP/1.1 204 No Content\r\nDate: now\r\n"+hops+"\r\n")
		})
		conn := g.dial(t, "GET /odd HTTP/1.1\r\nHost: a\r\n\r\n")
		if got := fmt.Sprint(conn.header().Header, conn.header().Header); got != "map[Link:[</a>]] map[Date:[now]]" {
			t.Errorf("got %s", got)
		}
		if status := g.dial(t, "GET /odd HTTP/1.0\r\n\r\n").header().StatusCode; status != http.StatusNoContent {
			t.Errorf("HTTP/1.0 got %d", status)
		}
	})
}

func TestAnInterimResponseLeavesOurOwnHeadersAlone(t *testing.T) {
	w := httptest.NewRecorder()
	w.Header().Set("Access-Control-Expose-Headers", "Retry-After")
	x := &exchange{w: httpx.NewWriter(w), in: httptest.NewRequest(http.MethodGet, "/", nil)}
	x.Interim(http.StatusEarlyHints, http.Header{"Link": {"</a>"}})
	if got := fmt.Sprint(w.Header()); got != "map[Access-Control-Expose-Headers:[Retry-After]]" {
		t.Errorf("got %s", got)
	}
}
