package rules

import (
	"net/http"
	"sync"
)

// A Handler serves a request that was admitted. It must not keep the Outcome.
type Handler func(w http.ResponseWriter, r *http.Request, o *Outcome)

var outcomePool = sync.Pool{New: func() any { return new(Outcome) }}

// Serve answers a refused request itself, and passes any other to next with the rate limit headers set.
// It then settles guesses and gives back places, also after a hang-up or a panic.
func (e *Engine) Serve(w http.ResponseWriter, r *http.Request, door Door, next Handler) {
	req := e.RequestOf(r, door)
	e.ServeRequest(w, &req, next)
}

// ServeRequest is Serve for what RequestOf returned and the caller has added to.
func (e *Engine) ServeRequest(w http.ResponseWriter, req *Request, next Handler) {
	r, o := req.HTTP, outcomePool.Get().(*Outcome)
	e.Decide(r.Context(), req, o)
	switch {
	case !o.Admitted():
		e.refuse(w, r, o)
	case len(o.Charges) == 0:
		next(w, r, o)
	default:
		e.pass(w, r, o, next)
	}
	o.body = nil
	outcomePool.Put(o)
}

func (e *Engine) refuse(w http.ResponseWriter, r *http.Request, o *Outcome) {
	e.AllowOrigin(w.Header(), r)
	if o.preflight {
		grantPreflight(w, r)
		return
	}
	e.SetHeaders(w.Header(), o)
	o.Refusal.Reply(w, r)
}

func (e *Engine) pass(w http.ResponseWriter, r *http.Request, o *Outcome, next Handler) {
	if o.holds {
		defer o.release(r.Context())
	}
	if e.allowedOrigin(r.Header) != "" {
		w.Header().Add("Access-Control-Expose-Headers", e.exposed)
	}
	answering := e.dialects.Wrap(w, &o.Decision, o.Charges, o.Results)
	defer answering.Finish()
	if !o.guesses {
		next(answering, r, o)
		return
	}
	watching := watch(answering, r, o)
	defer watching.end()
	next(watching, r, o)
	watching.returned = true
}
