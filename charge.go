package flyball

import "github.com/flyball/flyball/internal/engine/core"

// MaxCharges is the most charges that one call may have.
const MaxCharges = core.MaxCharges

// A Charge is a cost to one key under one limit. Make one with [Limit.For], and pay it with [Limiter.Allow]:
//
//	lim.Allow(ctx, calls.For(user), tokens.For(org).Times(2000))
//
// It is a plain value, whose methods return changed copies. The zero Charge is invalid.
type Charge struct {
	// Limit is the limit that the cost counts against.
	Limit Limit

	// Key says whose allowance pays, such as a user or an address. Any string will do, and stores keep only its hash.
	Key string

	terms core.Terms
}

// Cost returns how many units the charge spends: 1, unless [Charge.Times] changed it.
func (c Charge) Cost() int64 { return c.terms.Cost() }

// Mode returns how the charge takes part in a call: [Enforce], unless [Charge.As] changed it.
func (c Charge) Mode() Mode { return Mode(c.terms.Mode()) }

// Times returns the charge with its cost multiplied by n. A negative n makes it invalid.
func (c Charge) Times(n int64) Charge {
	c.terms = c.terms.Scaled(n)
	return c
}

// As returns the charge in another mode, such as [Shadow] to try a limit out without enforcing it.
func (c Charge) As(mode Mode) Charge {
	c.terms = c.terms.InMode(core.Mode(mode))
	return c
}

// Known returns the charge marked as that of a client whom you have authenticated. A full memory store
// never forgets what such a client has spent of a quota to make room for a stranger. The verdict is the same.
func (c Charge) Known() Charge {
	c.terms = c.terms.AsKnown()
	return c
}

// A Mode says how a charge takes part in a call.
type Mode uint8

// The modes of a charge. A call is admitted when all its Enforce, Check and Force charges fit.
const (
	Enforce = Mode(core.Enforce) // It is charged if the call is admitted. This is the default.
	Shadow  = Mode(core.Shadow)  // It is charged if it fits an admitted call, and never refuses or delays one.
	Check   = Mode(core.Check)   // It is judged, but never charged.
	Force   = Mode(core.Force)   // It is judged, and charged whatever the verdict, into debt if need be.
	Credit  = Mode(core.Credit)  // It is not judged: its cost is given back, whatever the verdict.
)

// binds reports whether a charge in this mode can refuse its call.
func (m Mode) binds() bool { return core.Mode(m).Binds() }

func (c Charge) core() core.Charge {
	return core.Charge{Limit: core.Limit(c.Limit), Key: c.Key, Terms: c.terms}
}

func appendCore(converted []core.Charge, charges []Charge) []core.Charge {
	for _, c := range charges {
		converted = append(converted, c.core())
	}
	return converted
}
