package gateway

import (
	"bytes"
	"crypto/sha256"
	"crypto/tls"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"

	"github.com/flyball/flyball/internal/testenv"
)

func TestBodiesArriveWholeOnOneConnection(t *testing.T) {
	content := make([]byte, 100_000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	overEverything(t, func(t *testing.T, g *rig, client *http.Client) {
		peers := make(chan string, 1)
		g.serve(t, func(w http.ResponseWriter, r *http.Request) {
			peers <- r.RemoteAddr
			_, _ = fmt.Fprint(w, r.ContentLength, sha256.Sum256([]byte(readAll(t, r.Body))))
		})
		used := map[string]bool{}
		sizes := []int{1, 4095, 4097, 16 << 10, 16<<10 + 1, 32<<10 - 13, 32 << 10, 32<<10 + 1, len(content)}
		for _, size := range sizes {
			sent := content[:size]
			for length, body := range map[int]io.Reader{size: bytes.NewReader(sent), -1: iotest.HalfReader(bytes.NewReader(sent))} {
				got := readAll(t, g.do(t, client, http.MethodPost, body).Body)
				if want := fmt.Sprint(length, sha256.Sum256(sent)); got != want {
					t.Errorf("%d bytes: got %s, want %s", size, got, want)
				}
				used[<-peers] = true
			}
		}
		if len(used) > len(sizes)/2 { // A busy machine may cost one now and then.
			t.Errorf("%d connections were used", len(used))
		}
	})
}

func TestAnUpstreamMayAnswerBeforeItHasReadTheBody(t *testing.T) {
	overEverything(t, func(t *testing.T, g *rig, client *http.Client) {
		g.serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Connection", "close")
			w.Header().Set("Content-Length", "2")
			w.WriteHeader(http.StatusRequestEntityTooLarge)
			write(w, "no")
			w.(http.Flusher).Flush()
			if !g.path.http2 { // There a response ends only with its handler.
				<-t.Context().Done()
			}
		})
		body, send := io.Pipe()
		defer send.Close()
		go func() { _, _ = io.CopyN(send, zeros{}, 64<<10) }()
		response := g.do(t, client, http.MethodPut, body)
		if got := readAll(t, response.Body); response.StatusCode != http.StatusRequestEntityTooLarge || got != "no" {
			t.Errorf("got %d %q", response.StatusCode, got)
		}
	})
}

func TestAResponseEndsWhileItsClientIsSilent(t *testing.T) {
	over(t, allPaths, func(t *testing.T, g *rig) {
		g.serve(t, func(w http.ResponseWriter, r *http.Request) {
			_ = http.NewResponseController(w).EnableFullDuplex()
			_, _ = io.CopyN(w, r.Body, 2)
			w.Header().Set(http.TrailerPrefix+"Done", "yes")
			w.(http.Flusher).Flush()
		})
		body, send := io.Pipe()
		defer send.Close()
		go write(send, "hi")
		response := g.do(t, &http.Client{Transport: newTransport(true), Timeout: testenv.Patience}, http.MethodPost, body)
		if got := readAll(t, response.Body); got != "hi" || response.Trailer.Get("Done") != "yes" {
			t.Errorf("got %q and %v", got, response.Trailer)
		}
	})
}

// The rest of the body would otherwise be taken for the start of the next client's request.
func TestAConnectionWithABodyHalfSentIsNotReused(t *testing.T) {
	for name, rest := range map[string]string{
		"with a length": "Content-Length: 100000\r\n\r\nhalf",
		"in chunks":     "Transfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n",
		"not asked for": "Expect: 100-continue\r\nContent-Length: 5\r\n\r\n",
	} {
		t.Run(name, func(t *testing.T) {
			over(t, http1Paths, func(t *testing.T, g *rig) {
				u := g.serveRaw(t, func(conn net.Conn) { write(conn, "HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n") })
				conn := g.dial(t, "POST /odd HTTP/1.1\r\nHost: a\r\n"+rest)
				response := conn.header()
				if response.StatusCode == http.StatusContinue && g.path.netHTTP { // It asks for the body all the same.
					response = conn.header()
				}
				if response.StatusCode != http.StatusForbidden || !response.Close {
					t.Errorf("got %v", response)
				}
				conn.Close()
				g.wantOK(t)
				if opened := u.opened.Load(); opened != 2 {
					t.Errorf("%d connections were opened", opened)
				}
			})
		})
	}
}

func TestABodyIsSentToAnUpstreamThatIgnoresExpect(t *testing.T) {
	t.Parallel()
	over(t, http1Paths, func(t *testing.T, g *rig) {
		g.serveRaw(t, func(conn net.Conn) {
			body := make([]byte, 2)
			_, _ = io.ReadFull(conn, body)
			write(conn, strings.Replace(okResponse, "ok", string(body), 1))
		})
		conn := g.dial(t, "PUT /odd HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n")
		if status := conn.header().StatusCode; status != http.StatusContinue {
			t.Fatalf("got %d", status)
		}
		conn.send("hi")
		if _, got := conn.response(); got != "hi" {
			t.Errorf("got %q", got)
		}
	})
}

func TestAnEmptyHTTP2BodyDoesNotMakeAGetChunked(t *testing.T) {
	over(t, ownPaths, func(t *testing.T, g *rig) {
		g.serve(t, func(w http.ResponseWriter, r *http.Request) {
			_, _ = fmt.Fprint(w, r.ContentLength, readAll(t, r.Body))
		})
		client := &http.Client{Transport: newTransport(true), Timeout: testenv.Patience}
		ask := func(body string) string {
			return readAll(t, g.do(t, client, http.MethodGet, io.MultiReader(strings.NewReader(body))).Body)
		}
		testenv.Eventually(t, "a GET without a body", func() bool { return ask("") == "0" })
		if got := ask("query"); got != "-1query" {
			t.Errorf("got %q", got)
		}
	})
}

func TestOnlyChecksumsPassAsARequestsTrailers(t *testing.T) {
	overEverything(t, func(t *testing.T, g *rig, client *http.Client) {
		g.serve(t, func(w http.ResponseWriter, r *http.Request) { _, _ = fmt.Fprint(w, readAll(t, r.Body), r.Trailer) })
		r, _ := http.NewRequestWithContext(t.Context(), http.MethodPut, "http://"+g.addr, io.MultiReader(strings.NewReader("body")))
		r.Trailer = http.Header{
			"Content-Digest": {"a"}, "X-Amz-Checksum-Crc32": {"b"}, "X-Api-Key": {"c"}, "X-Flyball-Checksum": {"d"},
		}
		response, err := client.Do(r)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		if got := readAll(t, response.Body); got != "bodymap[Content-Digest:[a] X-Amz-Checksum-Crc32:[b]]" {
			t.Errorf("the upstream got %s", got)
		}
	})
}

func TestAnUpstreamMayChangeItsProtocol(t *testing.T) {
	g := &rig{path: ownPaths[0]}
	plain, url := g.listenUpstream(t)
	server, client := credentials()
	var offersHTTP2 atomic.Bool
	choosy := &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		chosen := server.Clone()
		if offersHTTP2.Load() {
			chosen.NextProtos = []string{"h2"}
		}
		return chosen, nil
	}}
	upstream := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprint(w, r.ProtoMajor, readAll(t, r.Body))
	})}
	go func() { _ = upstream.Serve(tls.NewListener(plain, choosy)) }()
	defer upstream.Close()
	g.upstream.TLS = client
	g.start(t, strings.Replace(url, "http", "https", 1))
	for _, major := range []int{1, 2, 1, 2} {
		offersHTTP2.Store(major == 2)
		testenv.Eventually(t, "the new protocol", func() bool {
			g.proxy.closeIdle()
			_, got := g.dial(t, "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 4\r\n\r\nbody").response()
			if got != "1body" && got != "2body" {
				t.Fatalf("got %q", got)
			}
			return got == fmt.Sprint(major, "body")
		})
		if g.proxy.speaksHTTP2.Load() != (major == 2) {
			t.Errorf("HTTP/%d was not remembered", major)
		}
	}
}
