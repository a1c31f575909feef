package rules

import (
	"context"
	"fmt"
	"net/http"

	"github.com/flyball/flyball/internal/httpx"
	"github.com/flyball/flyball/internal/observe"
	"github.com/flyball/flyball/internal/rules/clients"
	"github.com/flyball/flyball/internal/rules/config"
)

var (
	stranger = httpx.Refusal{Status: http.StatusUnauthorized, Code: "unauthorized", Message: "A valid API key or token is required."}

	twoClients = httpx.Refusal{
		Status: http.StatusBadRequest, Code: "ambiguous_client", Message: "The request has more than one API key or token. Send only one.",
	}
)

// vetCaller refuses a request that is no one client's, or a stranger's where only clients are served.
func (e *Engine) vetCaller(req *Request, t *Ticket) {
	switch {
	case t.doubt.Cause == clients.TwoClients:
		t.turnAway(observe.Invalid, twoClients)
	case !e.file.Clients.RefusesStrangers() || looksLikePreflight(req):
	case req.Door == Replay && req.Client != nil: // A log seldom shows the keys that its requests had.
	case t.doubt.Passing():
		t.refuseInDoubt()
	default:
		t.turnAway(observe.Unauthorized, stranger)
	}
}

// looksLikePreflight does not ask whose origin it is, since without a cors section the upstream judges that.
func looksLikePreflight(req *Request) bool {
	return req.Method == http.MethodOptions && (req.HTTP == nil || req.HTTP.ContentLength == 0) &&
		req.Header.Get("Access-Control-Request-Method") != "" && req.Header.Get("Origin") != ""
}

// inDoubt reports whether charge i might be another, had the caller's identity been learned.
// A rule that treats everyone alike is in no doubt, or invented keys would buy immunity from its bans.
func (t *Ticket) inDoubt(i int) bool {
	if !t.doubt.Passing() {
		return false
	}
	r := t.rule(i)
	return r.VariesByPlan() || len(r.When.Plans) > 0 ||
		r.HasKey(config.KeyClient) || r.HasKey(config.KeyAttr) || r.HasKey(config.KeyClaim)
}

// refusedInDoubt reports whether a rule refuses the request that might admit its real sender.
func (t *Ticket) refusedInDoubt() bool {
	for i := range t.Met {
		if t.inDoubt(i) && !t.Results[i].Fits && !t.rule(i).Shadow {
			return true
		}
	}
	return false
}

// refuseInDoubt shows no limit's headers, which would be those of the wrong plan.
func (t *Ticket) refuseInDoubt() {
	t.engine.log.Warn("a request got 503, because its client could not be learned", "cause", t.doubt.Cause, "address", t.AddrKey)
	t.turnAway(observe.Unidentified, httpx.Refusal{
		Status:     http.StatusServiceUnavailable,
		RetryAfter: t.doubt.RetryAfter,
		Code:       "client_unavailable",
		Message:    fmt.Sprintf("Cannot tell now which client this is. Retry in %ds.", httpx.Seconds(t.doubt.RetryAfter)),
	})
}

// findNamed sets the ticket's client to the one that a named charge is to. Where the rule's numbers
// depend on a plan that is not known, it notes a doubt that will pass, and fails for any other.
func (e *Engine) findNamed(ctx context.Context, name string, n *Named, r *rule, t *Ticket) error {
	t.Client = clients.Anonymous
	if name == "" || e.options.Clients == nil {
		return nil
	}
	var doubt clients.Doubt
	t.Client, doubt = e.options.Clients.Named(ctx, name)
	t.unknown.client = t.unknown.client || doubt.Passing()
	switch {
	case doubt.Cause == clients.Certain || n.Plan != "" || !r.VariesByPlan() || t.bannedFor > 0:
	case doubt.Passing():
		t.doubt = doubt
	default:
		return fmt.Errorf("cannot tell the plan of that client under rule %q: send its plan%s", r.Name, e.ByNameHint())
	}
	return nil
}

// ByNameHint ends a sentence of advice with the setting that would let clients be found by name, if there is one.
func (e *Engine) ByNameHint() string {
	if lookup := e.file.Clients.Lookup; lookup != nil && !lookup.ByName {
		return ", or set clients.lookup.by_name"
	}
	return ""
}
