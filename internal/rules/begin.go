package rules

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/internal/httpx"
	"github.com/flyball/flyball/internal/httpx/clientaddr"
	"github.com/flyball/flyball/internal/observe"
	"github.com/flyball/flyball/internal/rules/config"
	"github.com/flyball/flyball/internal/rules/overrides"
)

var (
	blocked       = httpx.Refusal{Status: http.StatusForbidden, Code: "blocked", Message: "Requests from this address are blocked."}
	ambiguousPath = httpx.Refusal{Status: http.StatusBadRequest, Code: "ambiguous_path", Message: "The path can be read in too many ways."}
	tooManyLimits = httpx.Refusal{
		Status: http.StatusBadRequest, Code: "too_many_limits",
		Message: fmt.Sprintf("The request falls under more than %d limits.", flyball.MaxCharges),
	}
)

// Begin charges a request under every rule that applies to it, all or nothing. If a leaky bucket
// queues the request, Begin waits for its turn. The caller must end the ticket, whatever its verdict.
func (e *Engine) Begin(ctx context.Context, req *Request) *Ticket {
	t := e.newTicket()
	t.ctx = ctx
	start := t.startClock()
	e.match(ctx, req, t)
	t.fields = nil // It would keep the body in memory after that has been forwarded.
	if t.Verdict == observe.Allowed && t.queues {
		t.needSeat(ctx)
	}
	if t.Verdict == observe.Allowed && len(t.Charges) > 0 {
		var err error
		switch {
		case e.banHints != nil && e.stillBanned(ctx, t):
		case t.queues && req.Door != Replay:
			t.Decision, err = httpx.Queue(ctx, req.HTTP, t.Holder(), e.limiter, t.Charges, t.Results)
		default:
			t.Decision, err = e.limiter.Decide(e.lasting(ctx), flyball.Never, t.Charges, t.Results)
		}
		e.conclude(ctx, t, err)
	}
	if e.reporting.tallies && t.Verdict == observe.Allowed && !t.preflight {
		t.tallyUnlimited(req)
	}
	if t.body != nil && !t.Admitted() {
		t.suspect()
	}
	if !start.IsZero() && req.Door != Replay {
		t.decisionTime = time.Since(start) - t.Decision.Delay
	}
	return t
}

// lasting keeps a hang-up from cutting a call to a shared store, whose charge nobody would then refund.
// The store's own timeout bounds the call.
func (e *Engine) lasting(ctx context.Context) context.Context {
	if e.shared {
		return context.WithoutCancel(ctx)
	}
	return ctx
}

// startClock returns the time for one observed request in 16, and otherwise the zero Time.
func (t *Ticket) startClock() (start time.Time) {
	t.uses++
	if t.engine.options.Observe != nil && t.uses%16 == 1 {
		start = time.Now()
	}
	return start
}

// Match is the first half of Begin: it finds the client and the charges, and does not ask the store.
// Ending its ticket changes nothing, and emits no event.
func (e *Engine) Match(ctx context.Context, req *Request) *Ticket {
	t := e.newTicket()
	t.peek = true
	e.match(ctx, req, t)
	return t
}

func (e *Engine) match(ctx context.Context, req *Request, t *Ticket) {
	t.Addr, t.AddrKey, t.method = req.Addr, req.AddrKey, req.Method
	if t.AddrKey == "" {
		t.AddrKey = clientaddr.Key(req.Addr)
	}
	t.preflight = e.isPreflight(req)
	if e.listed != nil {
		t.Verdict, _ = e.listed.Lookup(req.Addr)
		if t.Verdict == observe.Blocked {
			t.turnAway(observe.Blocked, blocked)
			return
		}
	}
	err := req.describe(&t.target)
	t.described = err == nil
	switch {
	case err != nil && t.Verdict != observe.Exempt:
		t.turnAway(observe.Invalid, ambiguousPath)
		return
	case err == nil && e.skip.Covers(&t.target):
		t.Verdict, t.Skipped = observe.Exempt, true
	}
	e.identify(ctx, req, t)
	if t.Verdict == observe.Allowed && !t.Client.Known() {
		e.vetCaller(req, t)
	}
	if t.Verdict != observe.Allowed {
		return
	}
	if len(t.overrides) > 0 {
		t.checkBan(overrides.Ban, overrides.AllRules, t.AddrKey)
		t.checkClientBan(t.Client.Name)
	}
	e.index.find(req, t)
	e.screen(ctx, req, t)
	if t.Verdict != observe.Allowed {
		return
	}
	if e.methodRoutes != nil {
		t.followFormMethod(req)
	}
	for i, c := range t.candidates {
		first := i == 0 || t.candidates[i-1].rule != c.rule
		if first && c.rule.applies(req, t) {
			e.meet(c.rule, req, t)
			if t.Verdict != observe.Allowed {
				return
			}
		}
	}
	t.finishCharges()
	if t.Verdict == observe.Allowed && len(t.Charges) > flyball.MaxCharges {
		e.log.Error("a request was refused", fmt.Errorf("it meets %d limits, and at most %d can apply: narrow the rules",
			len(t.Charges), flyball.MaxCharges))
		t.turnAway(observe.Invalid, tooManyLimits)
	}
}

func (e *Engine) identify(ctx context.Context, req *Request, t *Ticket) {
	switch {
	case req.Client != nil:
		t.Client = *req.Client
	case e.options.Clients != nil:
		t.doubt = e.options.Clients.Identify(ctx, req.Header, t.AddrKey, &t.Client)
	}
	t.unknown.client, t.unknown.address = t.doubt.Passing(), req.AddrUnknown
	t.preflight = t.preflight && !t.Client.Known()
	if t.Client.Plan != config.Anonymous {
		t.PlanIndex = e.IndexOfPlan(t.Client.Plan)
	}
}

// conclude turns the limiter's answer into a verdict.
func (e *Engine) conclude(ctx context.Context, t *Ticket, err error) {
	t.taken = t.Decision.Allowed && !t.peek
	if err != nil {
		e.fail(t, err)
		return
	}
	refused := observe.Refused
	for i := range t.Met {
		if t.Met[i].Role == Ban && e.applyBan(ctx, t, i) {
			refused = observe.Banned
		}
	}
	if t.Decision.Unavailable {
		refused = observe.Unavailable
	}
	switch {
	case t.Decision.Allowed:
	case !t.Decision.Unavailable && t.refusedInDoubt():
		t.refuseInDoubt()
	default:
		t.refuse(refused)
	}
}

// fail leaves the charges of a request that left its queue, for End to refund.
func (e *Engine) fail(t *Ticket, err error) {
	refusal := httpx.Failed(err)
	if refusal.Status == http.StatusInternalServerError {
		e.log.Error("a request could not be decided", err)
	}
	if t.taken {
		t.Verdict, t.Refusal = observe.Failed, refusal
		return
	}
	t.turnAway(observe.Failed, refusal)
}
