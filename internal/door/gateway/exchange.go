package gateway

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/flyball/flyball/internal/door/gateway/http1"
	"github.com/flyball/flyball/internal/httpx"
	"github.com/flyball/flyball/internal/observe"
)

// An exchange carries one request and its response, and knows afterwards how far they got.
type exchange struct {
	proxy  *Proxy
	w      *httpx.Writer
	in     *http.Request
	caller Caller
	isGRPC bool

	out  http1.Request
	room [12]http1.Field // Most headers fit in it.

	reached       bool // The upstream may have got the request.
	sent          time.Time
	awaitUpstream func()
	seemsWhole    bool // A response of unknown length has come all at once.
}

// Forward sends r to the upstream. It relays the response, or else writes nothing and returns why. If either
// side breaks off in mid-response, it panics with http.ErrAbortHandler, so that nobody takes a part for the whole.
func (p *Proxy) Forward(w *httpx.Writer, r *http.Request, caller Caller) *Failure {
	x := exchanges.Get().(*exchange)
	x.proxy, x.w, x.in, x.caller, x.isGRPC = p, w, r, caller, httpx.IsGRPCCall(r)
	failure := x.run()
	if failure == nil { // A failure's AwaitUpstream may still need x.
		*x = exchange{}
		exchanges.Put(x)
	}
	return failure
}

var exchanges = sync.Pool{New: func() any { return new(exchange) }}

func (x *exchange) run() *Failure {
	p, r, caller := x.proxy, x.in, &x.caller
	ctx := r.Context()
	if x.isGRPC {
		var stop func()
		ctx, stop = p.unpace(r, x.w.RequestBody())
		defer stop()
	}
	x.rewrite()
	response, err := x.fetch(ctx)
	response, err = caller.headers.screen(response, err, caller.callsLLM)
	if err != nil {
		return x.failure(ctx, err)
	}
	defer response.Body.Close()
	caller.Permit.Finish(r.Context(), response.StatusCode, response.Header)
	if x.isGRPC {
		p.grpcSupport.learn(response)
	}
	p.publishLocations(response.Header, r, caller)
	if response.StatusCode != http.StatusSwitchingProtocols {
		x.relay(response)
		return nil
	}
	if err := x.tunnel(response); err != nil {
		return x.failure(ctx, err)
	}
	return nil
}

// send makes one attempt, and reports the upstream's own status, whatever the client is then sent.
func (x *exchange) send(ctx context.Context) (*http.Response, error) {
	x.reached, x.sent = false, time.Now()
	start := x.sent
	response, err := x.sendByProtocol(ctx)
	if report := x.caller.report; report != nil {
		*report = observe.Upstream{Name: x.proxy.name, Latency: time.Since(start)}
		if err == nil {
			report.Status = response.StatusCode
		}
	}
	if err == nil && x.caller.HoldsSlots {
		x.proxy.noteWork(time.Since(x.sent))
	}
	return response, err
}

// sendByProtocol follows an https upstream's latest choice between HTTP/1.1 and HTTP/2.
func (x *exchange) sendByProtocol(ctx context.Context) (*http.Response, error) {
	p := x.proxy
	if x.isGRPC {
		return x.sendOver(ctx, p.grpc)
	}
	if !p.speaksHTTP2.Load() || isWebSocket(x.in.Header) {
		response, err := x.sendOverHTTP1(ctx)
		if !errors.Is(err, http1.ErrHTTP2) {
			return response, err
		}
		p.speaksHTTP2.Store(true)
	}
	response, err := x.sendOver(ctx, p.http2)
	if err == nil && response.ProtoMajor == 1 && response.TLS != nil {
		p.speaksHTTP2.Store(false)
	}
	return response, err
}

func (x *exchange) sendOverHTTP1(ctx context.Context) (*http.Response, error) {
	response, err := x.proxy.http1.Do(ctx, &x.out)
	if err == nil {
		body, hasBody := response.Body.(*http1.Body)
		x.reached, x.seemsWhole = true, hasBody && response.ContentLength < 0 && body.SeemsWhole()
		return response, nil
	}
	if unanswered, ok := errors.AsType[*http1.UnansweredError](err); ok {
		x.reached = true
		if letGo := unanswered.LetGo; letGo != nil {
			x.awaitUpstream = func() { <-letGo }
		}
	}
	return nil, err
}
