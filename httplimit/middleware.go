// Package httplimit limits net/http servers and paces their clients. It imports only the standard library.
//
//	handler = httplimit.By(lim, calls, httplimit.ClientIP())(handler)
//
// Every limited response carries RateLimit-Limit, -Remaining and -Reset. A refused request gets 429 with
// Retry-After and a JSON body, or RESOURCE_EXHAUSTED if it is a gRPC call. Under a leaky bucket a request
// waits its turn, and under a concurrency limit it holds its slot until the handler returns or panics.
package httplimit

import (
	"errors"
	"net/http"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/internal/engine/core"
	"github.com/flyball/flyball/internal/httpx"
	"github.com/flyball/flyball/internal/httpx/keyed"
)

// Dialects selects rate limit headers. The zero value is RateLimit-Limit, -Remaining and -Reset.
type Dialects uint8

// The dialects combine with |. Retry-After is sent whatever they say.
const (
	IETF       = Dialects(httpx.IETF)       // This adds RateLimit and RateLimit-Policy, which list every limit.
	XRateLimit = Dialects(httpx.XRateLimit) // This adds X-RateLimit-Limit, -Remaining and -Reset (in Unix seconds).
	None       = Dialects(httpx.None)       // This leaves out the default three.

	// These two add the headers of those vendors' APIs, which show one limit of requests and one of tokens.
	// A limit counts tokens if it has "token" in its name.
	OpenAI    = Dialects(httpx.OpenAI)
	Anthropic = Dialects(httpx.Anthropic)
)

// Options configure [New]. Only Charges is required.
type Options struct {
	// Charges returns what a request must pay, all or nothing; with none it passes freely.
	// The slice is not changed or kept. [Key.Charges] makes such a function.
	Charges func(*http.Request) []flyball.Charge

	// Cost multiplies a request's charges, except those to concurrency limits.
	Cost func(*http.Request) int64

	// Skip lets a request pass with no charge and no headers.
	Skip func(*http.Request) bool

	// Headers selects the rate limit headers.
	Headers Dialects

	// OnRefused writes the status and body of a refusal. Retry-After and the rate limit headers are already set.
	OnRefused func(http.ResponseWriter, *http.Request, flyball.Decision)

	// OnError answers a request that could not be decided. The default is 503 for
	// [flyball.ErrOverloaded], and otherwise 500 and a line in the default slog logger.
	OnError func(http.ResponseWriter, *http.Request, error)
}

// By returns middleware that charges each request 1 under limit, to its key.
func By(lim *flyball.Limiter, limit flyball.Limit, key Key) func(http.Handler) http.Handler {
	m, limits := newMiddleware(lim, Options{}), keyed.NewLimits([]flyball.Limit{limit}, key.perAddress)
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			m.serve(w, r, next, key.appendCharges(make([]flyball.Charge, 0, 2), &limits, r))
		})
	}
}

// New returns middleware that chooses each request's charges.
func New(lim *flyball.Limiter, options Options) func(http.Handler) http.Handler {
	if options.Charges == nil {
		panic("httplimit: Options.Charges is nil")
	}
	m := newMiddleware(lim, options)
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			switch {
			case m.Skip != nil && m.Skip(r):
				next.ServeHTTP(w, r)
			case m.Cost != nil:
				m.serve(w, r, next, appendScaled(make([]flyball.Charge, 0, 4), m.Charges(r), m.Cost(r)))
			default:
				m.serve(w, r, next, m.Charges(r))
			}
		})
	}
}

func appendScaled(scaled, charges []flyball.Charge, cost int64) []flyball.Charge {
	for _, c := range charges {
		if def := core.DefOf(c.Limit); def != nil && def.Kind != core.Concurrent {
			c = c.Times(cost)
		}
		scaled = append(scaled, c)
	}
	return scaled
}

type middleware struct {
	Options
	lim *flyball.Limiter
}

func newMiddleware(lim *flyball.Limiter, options Options) *middleware {
	if lim == nil {
		panic("httplimit: the Limiter is nil")
	}
	return &middleware{options, lim}
}

func (m *middleware) serve(w http.ResponseWriter, r *http.Request, next http.Handler, charges []flyball.Charge) {
	ctx, headers := r.Context(), httpx.Dialects(m.Headers)
	results := headers.Results(charges)
	var d flyball.Decision
	var err error
	if httpx.MayQueue(charges) {
		d, err = httpx.Admit(ctx, r, m.lim, charges, results)
	} else { // This is the same, with one copy of the decision less.
		d, err = m.lim.Decide(ctx, 0, charges, results)
	}
	switch {
	case err != nil:
		m.fail(w, r, err)
	case !d.Allowed:
		headers.Set(w.Header(), &d, charges, results)
		m.refuse(w, r, &d)
	default:
		if d.HoldsSlots() {
			defer func() { _ = m.lim.Release(ctx, d) }() // A slot that the store fails to take back expires.
		}
		limited := new(admitted) // Filling it in place is quicker than a copy.
		limited.Attach(w)
		limited.decision = d
		limited.AddHeaders(headers, &d, charges, results)
		defer limited.Finish()
		next.ServeHTTP(limited, r)
	}
}

// admitted is the response to an admitted request. It carries the decision, which a context would need two allocations for.
type admitted struct {
	httpx.Writer
	decision flyball.Decision
}

// Decision returns the decision that admitted the request which w answers, so that its handler can pass it to
// [flyball.Limiter.Settle]. Behind several of this package's middlewares, it is the innermost one's.
// It reports false if there is none, or if a wrapper of w has no Unwrap method, as in [http.ResponseController].
func Decision(w http.ResponseWriter) (flyball.Decision, bool) {
	for {
		switch wrapper := w.(type) {
		case *admitted:
			return wrapper.decision, true
		case interface{ Unwrap() http.ResponseWriter }:
			w = wrapper.Unwrap()
		default:
			return flyball.Decision{}, false
		}
	}
}

func (m *middleware) refuse(w http.ResponseWriter, r *http.Request, d *flyball.Decision) {
	refusal := httpx.Refused(d)
	if m.OnRefused == nil {
		refusal.Reply(w, r)
		return
	}
	refusal.SetRetryAfter(w.Header())
	m.OnRefused(w, r, *d)
}

// fail keeps a hang-up from OnError, which might fail open and so serve a request out of its turn.
func (m *middleware) fail(w http.ResponseWriter, r *http.Request, err error) {
	if m.OnError == nil || errors.Is(err, r.Context().Err()) {
		httpx.FailedAndLogged(err).Reply(w, r)
		return
	}
	m.OnError(w, r, err)
}
