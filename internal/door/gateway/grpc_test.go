package gateway

import (
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/flyball/flyball/internal/httpx/listen"
	"github.com/flyball/flyball/internal/testenv"
)

func TestOnlyTheUpstreamMakesAGRPCLabelLiftTheTimeouts(t *testing.T) {
	for contentType, want := range map[string]string{"application/grpc": "", "text/plain": "4"} {
		t.Run(contentType, func(t *testing.T) {
			t.Parallel()
			probed := make(chan bool, 1)
			upstream := serveUpstream(t, func(w http.ResponseWriter, r *http.Request) {
				drain(w, r)
				w.Header().Set("Content-Type", contentType)
				if r.URL.Path == "/grpc.health.v1.Health/Check" {
					probed <- true
				}
			})
			g := (&rig{timeouts: listen.Timeouts{Body: brief}, upstream: Upstream{Timeout: brief}}).start(t, upstream)
			body, send := io.Pipe()
			defer send.Close()
			if contentType == "application/grpc" {
				go func() {
					<-probed
					time.Sleep(4 * brief)
					_ = send.Close()
				}()
			}
			r, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+g.addr+"/a.B/C", body)
			r.Header.Set("Content-Type", "application/grpc")
			response, err := (&http.Client{Transport: newTransport(true), Timeout: testenv.Patience}).Do(r)
			if err != nil || response.StatusCode != http.StatusOK || response.Header.Get("Grpc-Status") != want {
				t.Errorf("got %v, %v", response, err)
			}
		})
	}
}
