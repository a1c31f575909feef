// Package observe defines the one event that every request ends in, whichever door it came through.
// The packages below it listen to that event, and know nothing else of a request.
package observe

import (
	"context"
	"time"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/internal/money"
)

// A Listener is told of each event on the request's goroutine. It must not block, and must not keep the event.
type Listener func(*Event)

// All returns a Listener that tells each of listeners, or nil if there are none.
func All(listeners ...Listener) Listener {
	if len(listeners) == 0 {
		return nil
	}
	return func(event *Event) {
		for _, listener := range listeners {
			listener(event)
		}
	}
}

// An Event says who made a request, which rules it met, what it was finally charged, and what became of it.
type Event struct {
	Verdict  Verdict
	Ending   Ending
	Status   int  // It is 0 if the door sent none, as after a hang-up.
	Degraded bool // The store was away or full.

	// DecisionTime leaves out any wait in a queue. It is measured for one request in 16, and is otherwise 0.
	DecisionTime time.Duration

	Client  string // It is empty for a stranger.
	Plan    string // It is one of the policy's plans, or empty at the Envoy service.
	Address string
	Model   string // It is the one that a call to an LLM API names, so its caller chose the text.

	Upstream Upstream
	Context  context.Context // It is the request's, and carries its span. It is nil for a settlement.

	Charges []Charge
	Labels  Labeler

	// The rest is filled in only for a policy with a decision log or a webhook, and by the doors that know it.
	Time     time.Time     // It is when the request was decided.
	Duration time.Duration // It runs from the request's arrival to its end.
	Attrs    []Attr        // They are the client's, in the order of their names.
	Method   string
	Host     string // It is empty unless the policy names it.
	Route    []byte // It is the path, with a star for each segment that the policy does not spell out.
}

// An Attr is the name and the value of a client's attribute.
type Attr = [2]string

// A Payer is the client to whom a charge goes.
type Payer struct {
	Client, Plan string
	Attrs        []Attr
}

// PayerOf returns the client to whom one of the event's charges goes.
func (e *Event) PayerOf(charge *Charge) Payer {
	if charge.Payer != nil {
		return *charge.Payer
	}
	return Payer{e.Client, e.Plan, e.Attrs}
}

// A Charge is what one rule made of a request.
type Charge struct {
	Rule    string
	Key     string // It may be a secret, so show the label in its place.
	Verdict Verdict

	// Units is what the key has finally paid. It is negative for a refund that comes in an event of its own.
	Units int64

	// Currency is set if the limit is money. Units are then millionths.
	Currency money.Currency

	// FigureMissing says that a successful response did not state its cost, so Units is the estimate.
	FigureMissing bool

	// Unlimited says that the rule has no limit for this client, so the store was not told. Only a policy with a
	// decision log reports such charges.
	Unlimited bool

	// The rest is filled in only for a policy with a decision log or a webhook.
	PerAddress bool   // The charge is to the rule's limit for each address, and repeats the one before it.
	Asked      int64  // It is the cost that was judged.
	Payer      *Payer // It is set if a call to the check API names several clients, and this one is not the event's.
	Period     Period // It is zero unless the rule is a calendar quota.
	Standing   Standing
	Notify     []int // These are the shares of the quota, in percent and rising, that call for a message.
}

// A Period is one day, week or month of a quota, in its time zone: Start <= t < End.
type Period struct{ Start, End time.Time }

// A Standing is how much of its quota a key has used, once the charge is final. It is zero if that is not known.
type Standing struct {
	Used, Limit int64
	ResetsAt    time.Time
}

// A Labeler says whom each of an event's charges is to. Whatever may be a secret shows only as a fingerprint.
type Labeler interface{ Label(charge int) string }

// A Verdict is what became of a request, or what one rule said about it.
type Verdict uint8

// The verdicts.
const (
	Allowed       Verdict = iota // Every rule that it met admitted it, and it may have met none.
	Refused                      // It was over a limit.
	Banned                       // A ban refused it.
	Unavailable                  // It was refused because the store is away.
	ShadowRefused                // The rule would have refused it, but is a shadow.
	Uncharged                    // It fitted the rule, but another refused it.
	Shed                         // The rules admitted it, but the upstream is overloaded.
	Exempt                       // Its route or its address is never limited.
	Blocked                      // Its address is on the block list.
	Invalid                      // Its path or its key cannot be read for sure, or it meets too many limits.
	Failed                       // The limiter was overloaded, or the client left the queue.
	Unauthorized                 // Its sender is no known client, and the policy serves only those.
	Unidentified                 // It was refused because its sender could not be learned.
	Settled                      // The event is no request: it corrects the charges of an earlier one.

	// Verdicts is how many there are.
	Verdicts
)

// RequestVerdicts are those of which each request has exactly one.
var RequestVerdicts = []Verdict{Allowed, Exempt, Refused, Banned, Unavailable, Shed, Blocked, Invalid, Failed, Unauthorized, Unidentified}

var verdictNames = [Verdicts]string{
	"allowed", "refused", "banned", "unavailable", "shadow_refused", "uncharged",
	"shed", "exempt", "blocked", "invalid", "failed", "unauthorized", "unidentified", "settled",
}

func (v Verdict) String() string { return verdictNames[v] }

// VerdictOf returns what a rule said with result. taken says that the call's charges were made.
func VerdictOf(result *flyball.Result, taken, shadow bool) Verdict {
	switch {
	case result.Fits && taken:
		return Allowed
	case result.Fits:
		return Uncharged
	case shadow:
		return ShadowRefused
	case result.Unavailable:
		return Unavailable
	}
	return Refused
}

// An Ending is how an admitted request ended.
type Ending uint8

// The endings.
const (
	Unseen   Ending = iota // The door does not see the response, or the request was refused.
	Unserved               // It never reached the upstream.
	Answered               // The whole response has passed, whatever its status.
	CutShort               // The client hung up, the time ran out, or the upstream broke off.
)

func (e Ending) String() string { return [...]string{"unseen", "unserved", "answered", "cut_short"}[e] }
