package gateway

import (
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/flyball/flyball/internal/testenv"
)

// A receiver of webhooks may answer first, and read afterwards.
func TestAnUpstreamThatAcceptsABodyEarlyGetsAllOfIt(t *testing.T) {
	half := strings.Repeat("a", 50_000)
	over(t, ownPaths, func(t *testing.T, g *rig) {
		answered, got := make(chan bool), make(chan int64)
		g.serve(t, func(w http.ResponseWriter, r *http.Request) {
			_ = http.NewResponseController(w).EnableFullDuplex()
			w.Header().Set("Content-Length", "0")
			w.WriteHeader(http.StatusAccepted)
			w.(http.Flusher).Flush()
			close(answered)
			n, _ := io.Copy(io.Discard, r.Body)
			got <- n
		})
		conn := g.dial(t, "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 100000\r\n\r\n"+half)
		await(t, "the upstream's answer", answered)
		time.Sleep(brief)
		conn.send(half)
		if n := await(t, "the end of the body", got); n != 100_000 {
			t.Errorf("the upstream got %d bytes", n)
		}
		if status := conn.header().StatusCode; status != http.StatusAccepted {
			t.Errorf("got %d", status)
		}
	})
}

func TestAClientThatStallsAfterAnEarlyResponseIsDropped(t *testing.T) {
	t.Parallel()
	over(t, http1Paths, func(t *testing.T, g *rig) {
		g.timeouts.Body = streamTimeouts.Body
		g.serveRaw(t, func(conn net.Conn) {
			time.Sleep(brief) // By then the gateway waits for more of the body.
			write(conn, "HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n")
		})
		conn := g.dial(t, "POST /odd HTTP/1.1\r\nHost: a\r\nContent-Length: 100000\r\n\r\nhalf")
		if status := conn.header().StatusCode; status != http.StatusForbidden {
			t.Errorf("got %d", status)
		}
		conn.waitForClose()
	})
}

func TestAMethodThatIsNoWordIsTheClientsFault(t *testing.T) {
	g := new(rig).start(t, serveUpstream(t, drain))
	const preface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\x00\x00\x00\x04\x00\x00\x00\x00\x00"
	const request = "\x00\x00\x0b\x01\x05\x00\x00\x00\x01" + "\x02\x04GE T" + "\x86\x84\x01\x01a" // No client of Go sends it.
	conn := g.dial(t, preface+request)
	testenv.Eventually(t, "the answer", func() bool {
		text, err := conn.ReadString('}')
		if err != nil || strings.Contains(text, "bad_gateway") {
			t.Fatalf("got %q, %v", text, err)
		}
		return strings.Contains(text, "bad_request")
	})
}
