// Package gateway is the reverse proxy of "flyball serve". [Gateway.Serve] is a request's whole path.
package gateway

import (
	"log/slog"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/flyball/flyball/internal/cost/llm"
	"github.com/flyball/flyball/internal/door"
	"github.com/flyball/flyball/internal/door/gateway/shed"
	"github.com/flyball/flyball/internal/httpx"
	"github.com/flyball/flyball/internal/httpx/conns"
	"github.com/flyball/flyball/internal/observe"
	"github.com/flyball/flyball/internal/rules"
)

// A Gateway limits requests, and forwards those that it admits.
type Gateway struct {
	engine    func() *rules.Engine
	log       *slog.Logger
	upstreams atomic.Pointer[upstreams]
	sockets   sockets
}

// New returns a Gateway for the engine in use. It has no upstreams until the commit
// of [Gateway.Prepare], and then at most maxSockets connections to them.
func New(engine func() *rules.Engine, maxSockets int, log *slog.Logger) *Gateway {
	g := &Gateway{engine: engine, log: log}
	g.sockets.max, g.sockets.closeIdle = int64(maxSockets), g.closeIdle
	g.upstreams.Store(new(upstreams))
	return g
}

var (
	badTarget  = httpx.Refusal{Status: http.StatusBadRequest, Code: "bad_request", Message: "The request's method or target cannot be forwarded."}
	noUpstream = httpx.Refusal{Status: http.StatusNotFound, Code: "not_found", Message: "No upstream serves this route."}
)

// Serve takes one request from its arrival to the end of its ticket.
func (g *Gateway) Serve(w *httpx.Writer, r *http.Request) {
	if !isForwardable(r) {
		badTarget.Write(w)
		return
	}
	ctx, engine := r.Context(), g.engine()
	upstreams := g.upstreams.Load() // Those of a later policy may lend a credential that this one does not guard.
	request := door.RequestOf(engine, r, rules.Gateway)
	if path := engine.File().Gateway.UsagePath; path != "" && path == r.URL.Path {
		door.ServeUsage(engine, w, &request)
		return
	}

	ticket := engine.Begin(ctx, &request)
	ending := rules.Ending{How: observe.CutShort} // This stands if the response is aborted.
	var permit *shed.Permit
	defer func() {
		ending.Status = w.Status()
		permit.FinishAfter(ctx, ending.Status, ending.AwaitUpstream)
		ticket.End(ending)
	}()
	if !ticket.Admitted() {
		conns.MarkRefused(ctx)
		door.Refuse(w, r, ticket)
		return
	}
	door.Attend(w, r, ticket)

	upstream := upstreams.choose(r)
	permit, failure := makeWay(r, ticket, upstream)
	if failure == nil {
		caller := callerOf(r, ticket, upstream, permit)
		failure = upstream.proxyFor(caller).Forward(w, door.Meter(w, r, ticket), caller)
	}
	ending = endingOf(w, failure)
	switch {
	case failure == nil && w.Hijacked():
	case failure == nil:
		w.Finish()
	case failure.Status == 0:
		panic(http.ErrAbortHandler)
	default:
		door.AnswerInstead(w, r, ticket, failure.Refusal)
	}
}

// makeWay gets an admitted request its seat and, with shedding on, its permit. It fails if the request may not go to upstream.
func makeWay(r *http.Request, ticket *rules.Ticket, upstream *destination) (*shed.Permit, *Failure) {
	ctx := r.Context()
	switch {
	case upstream == nil:
		return nil, &Failure{Refusal: noUpstream, Unsent: true}
	case upstream.headers.wouldEcho(r):
		return nil, &Failure{Refusal: echoForbidden, Unsent: true}
	}
	if !ticket.TakeSeat(ctx) {
		conns.MarkRefused(ctx)
		return nil, &Failure{Refusal: httpx.Overloaded(time.Second), Unsent: true, Shed: true}
	}
	if !ticket.Engine().File().Gateway.Shed || ticket.Skipped {
		return nil, nil
	}
	var client shed.Client
	client.Key, client.Rank = ticket.ShedClient()
	permit := upstream.shedder.Admit(ctx, client)
	if permit == nil {
		return nil, &Failure{Refusal: shed.Refusal(), Unsent: true, Shed: true}
	}
	return permit, nil
}

func callerOf(r *http.Request, ticket *rules.Ticket, upstream *destination, permit *shed.Permit) Caller {
	return Caller{
		Addr:       ticket.Addr,
		Proxies:    ticket.Engine().Addresses(),
		Identity:   door.IdentityOf(ticket),
		headers:    upstream.headers.forCaller(ticket.Client.Known()),
		callsLLM:   ticket.Provider(r) != llm.NoProvider,
		report:     ticket.Upstream(),
		call:       ticket.Call(),
		HoldsSlots: ticket.Decision.HoldsSlots() || permit != nil,
		Permit:     permit,
	}
}

// endingOf says how a request ended. failure is nil if its response was relayed.
func endingOf(w *httpx.Writer, failure *Failure) rules.Ending {
	switch {
	case failure == nil && w.Hijacked():
		return rules.Ending{How: observe.Unseen}
	case failure == nil:
		return rules.Ending{How: observe.Answered}
	case failure.Unsent:
		return rules.Ending{How: observe.Unserved, Shed: failure.Shed}
	}
	return rules.Ending{How: observe.CutShort, AwaitUpstream: failure.AwaitUpstream}
}
