// Package checkapi lets an application in any language charge a policy's rules over HTTP.
package checkapi

import (
	_ "embed"
	"net/http"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/internal/door"
	"github.com/flyball/flyball/internal/engine/core"
	"github.com/flyball/flyball/internal/httpx"
	"github.com/flyball/flyball/internal/observe"
	"github.com/flyball/flyball/internal/rules"
)

//go:embed openapi.json
var openAPI []byte

// callerGone is the answer to a caller that has hung up. Only one that closed just its sending half reads it.
var callerGone = httpx.Refusal{
	Status: http.StatusBadRequest, Code: "bad_request", Message: "The connection closed before the answer, so no slot is held.",
}

// An API has the handlers of the check API. It outlives reloads.
type API struct {
	engine   func() *rules.Engine
	receipts receipts
	held     localHolds
}

// New returns an API for the engine in use, whose limiter must never change. now is that limiter's clock.
func New(engine func() *rules.Engine, now func() time.Time) *API {
	return &API{engine: engine, receipts: newReceipts(engine().Store(), now)}
}

// A verdict is the body of an answer to check or peek. Times are in seconds.
type verdict struct {
	Allowed    bool     `json:"allowed"`
	Rule       *string  `json:"rule"`
	Limit      *float64 `json:"limit"`
	Remaining  *float64 `json:"remaining"`
	Currency   string   `json:"currency,omitempty"` // If it is set, the two above are amounts.
	RetryAfter *float64 `json:"retry_after"`
	ResetAfter float64  `json:"reset_after"`
	Delay      float64  `json:"delay"`
	Degraded   bool     `json:"degraded"`
	Receipt    *string  `json:"receipt"`
	Error      string   `json:"error,omitempty"`
	Message    string   `json:"message,omitempty"`
	URL        string   `json:"url,omitempty"`

	Charges []*rules.Usage `json:"charges"`
}

// Check charges all of a request's charges, or none.
func (a *API) Check(w http.ResponseWriter, r *http.Request) { a.judge(w, r, false) }

// Peek answers as Check would, and charges nothing.
func (a *API) Peek(w http.ResponseWriter, r *http.Request) { a.judge(w, r, true) }

func (a *API) judge(w http.ResponseWriter, r *http.Request, peek bool) {
	e := a.engine()
	charges, holdFor, ok := readCharges(w, r, e)
	if !ok {
		return
	}
	ctx, hold := r.Context(), (*core.Hold)(nil)
	if holdFor > 0 && !peek {
		if a.held.isFull() {
			httpx.Overloaded(time.Second).Write(w)
			return
		}
		hold = &core.Hold{For: holdFor}
		ctx = core.WithHold(ctx, hold)
	}
	ticket, err := e.BeginNamed(ctx, charges, peek)
	if err != nil {
		badRequest(err).Write(w)
		return
	}
	defer ticket.End(rules.Ending{Status: ticket.Refusal.Status, KeepsSlots: ticket.Admitted()})
	if ticket.Verdict == observe.Failed {
		ticket.Refusal.Write(w)
		return
	}
	v, status := verdictOf(ticket), http.StatusOK
	v.Charges = usagesOf(ticket, len(charges))
	if !v.Allowed {
		status = ticket.Refusal.Status
		ticket.Refusal.SetRetryAfter(w.Header())
	} else if !peek {
		held := a.keep(ticket, hold)
		if held != nil && r.Context().Err() != nil { // Nobody would get the receipt that frees the slots.
			a.free(e, &receipt{At: ticket.Decision.Time().UnixMicro(), Holding: held})
			callerGone.Write(w)
			return
		}
		v.Receipt = new(a.receipts.issue(charges, ticket, held))
	}
	door.SetHeaders(w.Header(), ticket)
	write(w, status, v)
}

func verdictOf(ticket *rules.Ticket) *verdict {
	d, _, _ := ticket.Shown()
	v := &verdict{
		Allowed: ticket.Admitted(), ResetAfter: seconds(d.ResetAfter), Delay: seconds(d.Delay), Degraded: d.Degraded,
		Error: ticket.Refusal.Code, Message: ticket.Refusal.Message, URL: ticket.Refusal.URL,
	}
	if d.Limit != (flyball.Limit{}) {
		currency := core.CurrencyOf(d.Limit)
		v.Rule, v.Currency = new(d.Limit.Name()), currency.Code()
		v.Limit, v.Remaining = new(currency.Float(d.Limit.Capacity())), new(currency.Float(d.Remaining))
	}
	if ticket.Refusal.Rule != "" {
		v.Rule = &ticket.Refusal.Rule
	}
	if v.Allowed || ticket.Refusal.RetryAfter > 0 {
		v.RetryAfter = new(seconds(ticket.Refusal.RetryAfter))
	}
	return v
}

// seconds divides once, so that whole microseconds print as short decimals.
func seconds(d time.Duration) float64 { return float64(d) / float64(time.Second) }

// Describe serves the OpenAPI description.
func Describe(w http.ResponseWriter, _ *http.Request) {
	w.Header()["Content-Type"] = jsonType
	_, _ = w.Write(openAPI)
}

var jsonType = []string{"application/json"}

func write[T any](w http.ResponseWriter, status int, body T) {
	w.Header()["Content-Type"] = jsonType
	w.WriteHeader(status)
	_ = json.MarshalWrite(w, body)
}

func badRequest(cause error) httpx.Refusal {
	return httpx.Refusal{Status: http.StatusBadRequest, Code: "bad_request", Message: cause.Error()}
}
