package gateway

import (
	"bytes"
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"
	"time"

	"github.com/flyball/flyball/internal/httpx"
	"github.com/flyball/flyball/internal/testenv"
)

// forwarderTo returns a function that forwards a request which holds slots.
func (g *rig) forwarderTo(t *testing.T, upstreamURL string) func(ctx context.Context, path string, bodySize int) *Failure {
	g.upstream.URL, _ = url.Parse(upstreamURL)
	g.upstream.Timeout = time.Hour
	proxy := NewProxy(g.upstream, slog.New(slog.DiscardHandler))
	t.Cleanup(proxy.Close)
	return func(ctx context.Context, path string, bodySize int) *Failure {
		r := httptest.NewRequestWithContext(ctx, http.MethodPost, path, bytes.NewReader(make([]byte, bodySize)))
		return proxy.Forward(httpx.NewWriter(httptest.NewRecorder()), r, Caller{HoldsSlots: true})
	}
}

func TestAHangUpIsWaitedOut(t *testing.T) {
	for name, c := range map[string]struct {
		bodySize      int
		reused, hints bool
	}{
		"on a reused connection":      {reused: true},
		"with a small body":           {reused: true, bodySize: 100},
		"with a large body":           {bodySize: 100_000},
		"an interim response follows": {hints: true},
	} {
		test := func(t *testing.T, g *rig) {
			ctx, hangUp := context.WithCancel(t.Context())
			working, finish := context.WithCancel(t.Context())
			defer finish()
			forward := g.forwarderTo(t, g.serveUpstream(t, func(w http.ResponseWriter, r *http.Request) {
				drain(w, r)
				if r.URL.Path != "/work" {
					return
				}
				hangUp()
				<-r.Context().Done()
				if c.hints {
					w.WriteHeader(http.StatusEarlyHints)
				}
				<-working.Done()
			}))
			if c.reused {
				forward(t.Context(), "/", c.bodySize)
			}
			failure := forward(ctx, "/work", c.bodySize)
			if failure.Unsent || failure.AwaitUpstream == nil {
				t.Fatalf("the upstream is at work, but the failure is %+v", failure)
			}
			letGo := make(chan struct{})
			go func() {
				failure.AwaitUpstream()
				close(letGo)
			}()
			select {
			case <-letGo:
				t.Fatal("the wait ended while the upstream was at work")
			case <-time.After(brief):
			}
			finish()
			select {
			case <-letGo:
			case <-time.After(testenv.Patience):
				t.Fatal("the wait outlasted the upstream's answer")
			}
		}
		t.Run(name, func(t *testing.T) { over(t, ownPaths, test) })
	}
}

func TestAnUpstreamThatBreaksOffHasLetGo(t *testing.T) {
	over(t, allPaths, func(t *testing.T, g *rig) {
		upstream := g.serveUpstream(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
		failure := g.forwarderTo(t, upstream)(t.Context(), "/", 100)
		if failure.Status != http.StatusBadGateway || failure.Unsent || failure.AwaitUpstream != nil {
			t.Errorf("the failure is %+v", failure)
		}
	})
}

func TestARequestThatFindsNoConnectionIsUnsent(t *testing.T) {
	over(t, allPaths, func(t *testing.T, g *rig) {
		listener, upstream := g.listenUpstream(t)
		_ = listener.Close()
		failure := g.forwarderTo(t, upstream)(t.Context(), "/", 100)
		if failure.Status != http.StatusBadGateway || !failure.Unsent || failure.AwaitUpstream != nil {
			t.Errorf("the failure is %+v", failure)
		}
	})
}
