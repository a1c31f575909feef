package rules

import (
	"context"
	"net/netip"
	"sync"
	"time"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/internal/cost/bodykey"
	"github.com/flyball/flyball/internal/cost/llm"
	"github.com/flyball/flyball/internal/engine/core"
	"github.com/flyball/flyball/internal/httpx"
	"github.com/flyball/flyball/internal/httpx/buffered"
	"github.com/flyball/flyball/internal/httpx/conns"
	"github.com/flyball/flyball/internal/observe"
	"github.com/flyball/flyball/internal/rules/clients"
	"github.com/flyball/flyball/internal/rules/keys"
	"github.com/flyball/flyball/internal/rules/overrides"
	"github.com/flyball/flyball/internal/rules/route"
)

// A Role is what a charge does for its rule.
type Role uint8

// The roles.
const (
	Main    Role = iota
	Address      // It is the limit RULE/address, and follows its Main.
	Ban          // It asks whether the key is banned, and follows both.

	// Unlimited is only tallied, for the decision log. It follows all that have a charge, and has none itself.
	Unlimited
)

// Met says where a charge comes from.
type Met struct {
	Rule  int // It indexes the policy's Rules.
	Role  Role
	Input int // It indexes the arguments of BeginNamed.

	strikes       flyball.Limit
	paid          int64
	final         bool // Nothing will correct paid.
	figureMissing bool
	banned        bool // The charge is a Main, and its key is banned.
}

// A Ticket owns a request's charges from [Engine.Begin] to [Ticket.End]. It holds either an admission or a refusal.
type Ticket struct {
	Verdict  observe.Verdict
	Skipped  bool             // The request is exempt by its route, not by its address.
	Refusal  httpx.Refusal    // It is the answer, unless Admitted reports true.
	Decision flyball.Decision // Its Limit is zero if no rule binds.

	Client    clients.Client
	Addr      netip.Addr
	AddrKey   string
	PlanIndex int // It indexes the engine's Plans.

	// These three are parallel, except that Met may go on with what is Unlimited.
	Met     []Met
	Charges []flyball.Charge
	Results []flyball.Result

	passage
	response response

	// The rest are buffers, which a pooled ticket keeps.
	target      route.Request
	hits        []int
	candidates  []candidate
	keys        []string // They are those under the rule at hand.
	parts       []string // They are the values of the part of its key at hand.
	corrections []core.Charge
	corrected   []corrected
	tallies     []tally
	named       []namedCharge
	event       observe.Event
	reported    []int // It holds the index in Met of each of the event's charges.
	uses        uint
}

// A passage is the private state of one request.
type passage struct {
	engine       *Engine
	ctx          context.Context // It is the request's.
	upstream     observe.Upstream
	decisionTime time.Duration
	began        time.Time // It is set only for detailed events.
	method       string
	described    bool          // The target is this request's.
	doubt        clients.Doubt // It says why the caller is not known for sure to be a stranger.
	preflight    bool
	unknown      unknowns
	peek         bool // It charges nothing, and emits no event.
	taken        bool // The store has made the charges.
	estimates    bool // The response may correct some charge.
	queues       bool // It may have to wait in a leaky bucket.
	unjudged     bool // Only a ban was asked about.
	body         *buffered.Body
	fields       *bodykey.Body
	fieldsErr    error
	call         *llm.Call
	metersCall   bool // A rule with settle: llm charges the call.
	seat         conns.Seat
	keyOf        func(rule int) (string, bool) // It is the request's, if that gave some key.
	overrides    overrides.View
	bannedFor    time.Duration // It is what is left of an operator's ban.
	bannedBy     string
}

var ticketPool = sync.Pool{New: func() any { return new(Ticket) }}

func (e *Engine) newTicket() *Ticket {
	t := ticketPool.Get().(*Ticket)
	t.Verdict, t.Skipped = observe.Allowed, false
	t.Refusal = httpx.Refusal{}
	t.Decision = flyball.Decision{Allowed: true}
	t.Client, t.PlanIndex = clients.Anonymous, e.anonymous
	t.Addr, t.AddrKey = netip.Addr{}, ""
	t.Met, t.Charges, t.Results = t.Met[:0], t.Charges[:0], t.Results[:0]
	t.corrected, t.tallies, t.named = t.corrected[:0], t.tallies[:0], t.named[:0]
	t.passage = passage{}
	if e.reporting.detailed {
		t.began = e.options.Now()
	}
	t.engine, t.overrides = e, e.store.Overrides()
	t.response = response{unsent: -1, meters: t.response.meters[:0]}
	return t
}

// turnAway refuses a request that was charged nothing.
func (t *Ticket) turnAway(verdict observe.Verdict, refusal httpx.Refusal) {
	t.Verdict, t.Refusal, t.Decision = verdict, refusal, flyball.Decision{}
	t.Met, t.Charges, t.Results = t.Met[:0], t.Charges[:0], t.Results[:0]
}

// Admitted reports whether the request may go on.
func (t *Ticket) Admitted() bool { return t.Verdict == observe.Allowed || t.Verdict == observe.Exempt }

// IsPreflight reports whether the request is a CORS preflight from an origin that the policy allows.
func (t *Ticket) IsPreflight() bool { return t.preflight }

// Upstream returns where the gateway notes, for the event, what it sees of the upstream.
func (t *Ticket) Upstream() *observe.Upstream { return &t.upstream }

// Engine returns the engine that decided.
func (t *Ticket) Engine() *Engine { return t.engine }

// Judged returns the charges and their results, or nil if a ban made it needless to judge them.
func (t *Ticket) Judged() ([]flyball.Charge, []flyball.Result) {
	if t.unjudged {
		return nil, nil
	}
	return t.Charges, t.Results
}

func (t *Ticket) rule(i int) *rule { return &t.engine.rules[t.Met[i].Rule] }

// VerdictOf returns what charge i made of the request. A ban shows in its rule's Main.
func (t *Ticket) VerdictOf(i int) observe.Verdict {
	verdict := observe.VerdictOf(&t.Results[i], t.Verdict == observe.Allowed, t.rule(i).Shadow)
	if verdict == observe.Refused && t.Met[i].banned {
		return observe.Banned
	}
	return verdict
}

// Label names whom charge i is to: a client, an address or an attribute. Whatever may be a secret
// shows only as a fingerprint.
func (t *Ticket) Label(i int) string {
	if t.Met[i].Role == Unlimited {
		return keys.Label(t.rule(i).Rule, t.tallyOf(i).key)
	}
	if t.Met[i].Role == Address {
		return t.Charges[i].Key
	}
	if t.keyOf != nil {
		if _, isLabel := t.keyOf(t.Met[i].Rule); isLabel {
			return t.Charges[i].Key
		}
	}
	return keys.Label(t.rule(i).Rule, t.Charges[i].Key)
}

// ShedClient returns whom the request counts as when load is shed, and the rank of its plan. Where
// known clients exist, all others are one. A plan that the policy does not list ranks just above anonymous.
func (t *Ticket) ShedClient() (key string, rank int) {
	e := t.engine
	rank = t.PlanIndex
	if rank == len(e.file.Plans) || rank != e.anonymous && !e.file.PlansListed() {
		rank = e.anonymous + 1
	}
	switch {
	case t.Client.Known():
		return t.Client.Name, rank
	case e.file.Clients.Any():
		return "", rank
	}
	return t.AddrKey, rank
}
