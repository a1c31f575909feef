package gateway

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/flyball/flyball/internal/door/gateway/http1"
	"github.com/flyball/flyball/internal/httpx"
)

// probeInterval is how long an upstream's word that it does not speak gRPC holds.
const probeInterval = 10 * time.Second

var errNotGRPC = fmt.Errorf("a request that is labelled as gRPC went to an upstream that does not speak it: %w", os.ErrDeadlineExceeded)

// grpcSupport is what is known of whether an upstream speaks gRPC.
type grpcSupport struct {
	shown atomic.Bool

	probing sync.Mutex
	probed  time.Time
}

func (s *grpcSupport) learn(response *http.Response) {
	if response.StatusCode == http.StatusOK && strings.HasPrefix(response.Header.Get("Content-Type"), "application/grpc") {
		s.shown.Store(true)
	}
}

// unpace lets a gRPC call fall silent, as its streams rightly do. Anyone can label a request so. It is therefore
// cut at the first timeout after all, unless the upstream has shown by then that it speaks gRPC.
func (p *Proxy) unpace(r *http.Request, body *httpx.PacedBody) (unpaced context.Context, stop func()) {
	timeout := p.timeout
	if body != nil {
		bodyTimeout := body.Unpace()
		timeout = min(bodyTimeout, cmp.Or(timeout, bodyTimeout))
	}
	if p.grpcSupport.shown.Load() || timeout == 0 {
		return r.Context(), func() {}
	}
	ctx, cancel := context.WithCancelCause(r.Context())
	host := p.hostFor(r)
	timer := time.AfterFunc(timeout, func() {
		if !p.speaksGRPC(host) {
			cancel(errNotGRPC)
		}
	})
	return ctx, func() {
		timer.Stop()
		cancel(nil)
	}
}

// speaksGRPC asks an upstream that has yet to answer any call for its health, which every gRPC server answers in gRPC.
func (p *Proxy) speaksGRPC(host string) bool {
	support := &p.grpcSupport
	support.probing.Lock()
	defer support.probing.Unlock()
	if support.shown.Load() || time.Since(support.probed) < probeInterval {
		return support.shown.Load()
	}
	ctx, cancel := context.WithTimeout(context.Background(), http1.ConnectTimeout)
	defer cancel()
	const emptyMessage = "\x00\x00\x00\x00\x00"
	probe, _ := http.NewRequestWithContext(ctx, http.MethodPost, "/grpc.health.v1.Health/Check", strings.NewReader(emptyMessage))
	probe.Host, probe.Header = host, http.Header{"Content-Type": {"application/grpc"}, "Te": {"trailers"}}
	probe.URL = new(p.targetOf(probe, host))
	response, err := p.grpc.RoundTrip(probe)
	if err == nil {
		support.learn(response)
		_ = response.Body.Close()
	}
	support.probed = time.Now()
	return support.shown.Load()
}
