package core

import (
	"encoding/binary"
	"hash/maphash"
	"time"

	"github.com/flyball/flyball/internal/money"
)

// A Kind selects the arithmetic of a limit. Stored state records these values: never renumber them.
type Kind uint8

// The kinds.
const (
	TokenBucket Kind = iota + 1
	LeakyBucket
	FixedWindow
	SlidingCounter
	SlidingLog
	Concurrent
	Ban
)

// IsBucket reports whether k drains steadily.
func (k Kind) IsBucket() bool { return k <= LeakyBucket }

// CanSettle reports whether a cost under k can be corrected afterwards.
func (k Kind) CanSettle() bool { return k != LeakyBucket && k < Concurrent }

func kindOf(algorithm Algorithm) (Kind, bool) {
	switch algorithm {
	case AlgorithmTokenBucket:
		return TokenBucket, true
	case AlgorithmLeakyBucket:
		return LeakyBucket, true
	case AlgorithmFixedWindow:
		return FixedWindow, true
	case AlgorithmSlidingCounter:
		return SlidingCounter, true
	case AlgorithmSlidingLog:
		return SlidingLog, true
	case AlgorithmConcurrent:
		return Concurrent, true
	}
	return 0, false
}

// A Shape is the numbers of a limit: enough to read its stored state without the limit at hand.
type Shape struct {
	Rate     int64 // A rate of 0 refuses everything, and keeps no state.
	Capacity int64
	Period   int64 // It is 0 in calendar quotas, concurrency limits and bans.
	Kind     Kind
	Durable  bool // It is a ban, or its period is a day or more, so a restart must not forget it.
	Saved    bool // The limit is durable, or its period is over a minute. A state file that is in use keeps it.
	Cycled   bool // The quota follows a billing cycle, so the end of a stored window may have to move.
}

// IsQuota reports whether the limit counts over a day or more, and can give a charge back, as a leaky bucket cannot.
func (s *Shape) IsQuota() bool { return s.Durable && s.Kind.CanSettle() }

// SameNumbers reports whether two shapes of one limit are equal.
func (s *Shape) SameNumbers(other *Shape) bool {
	return s.Rate == other.Rate && s.Capacity == other.Capacity
}

// A Def is what a Limit refers to. It never changes.
type Def struct {
	Shape
	ID       [2]uint64 // It is a hash of AppendIdentity, which holds only within this process.
	Calendar *Calendar // It is nil unless the limit is a calendar quota.
	Spec     Spec
	Currency money.Currency // If it is set, the units are its millionths.
}

var idSeeds = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}

func (d *Def) seal() Limit {
	d.Durable = d.Kind == Ban || d.Calendar != nil || d.Spec.Period >= 24*time.Hour
	d.Saved = d.Durable || d.Spec.Period > time.Minute && d.Kind != Concurrent
	identity := d.AppendIdentity(make([]byte, 0, 96))
	d.ID = [2]uint64{maphash.Bytes(idSeeds[0], identity), maphash.Bytes(idSeeds[1], identity)}
	return Limit{d}
}

// AppendIdentity appends what identifies the limit's state: its kind, period, name, calendar and currency, but
// none of its amounts, nor its cycle. No identity is a prefix of another, so a key may follow it. Stored state
// depends on these bytes.
func (d *Def) AppendIdentity(b []byte) []byte {
	if d.Currency != money.None { // No kind is 0, so that no other identity starts like this.
		b = appendText(append(b, 0), d.Currency.Code())
	}
	b = append(b, byte(d.Kind))
	b = binary.AppendUvarint(b, uint64(d.Period))
	b = appendText(b, d.Spec.Name)
	b = appendText(b, string(d.Spec.Calendar))
	if d.Calendar != nil {
		b = appendText(b, d.Calendar.zone.String())
	}
	return b
}

func appendText(b []byte, text string) []byte {
	return append(binary.AppendUvarint(b, uint64(len(text))), text...)
}

// A Limit is a named allowance that each key has to itself. It holds no state, and is safe to copy
// and share. The zero Limit has no name and cannot be charged.
type Limit struct{ def *Def }

// DefOf returns what a Limit or a flyball.Limit refers to, or nil for the zero value.
func DefOf[L ~struct{ def *Def }](l L) *Def { return Limit(l).def }

// LimitOf is the inverse of DefOf.
func LimitOf(def *Def) Limit { return Limit{def} }

// Name returns the limit's name.
func (l Limit) Name() string {
	if l.def == nil {
		return ""
	}
	return l.def.Spec.Name
}

// Spec returns what the limit was made from, with its Algorithm named.
func (l Limit) Spec() Spec {
	if l.def == nil {
		return Spec{}
	}
	return l.def.Spec
}

// Capacity returns the most that one key can spend at once.
func (l Limit) Capacity() int64 {
	if l.def == nil || l.def.Kind == Ban {
		return 0
	}
	return l.def.Capacity
}

// For returns a charge of 1 to key's allowance.
func (l Limit) For(key string) Charge { return Charge{Limit: l, Key: key, Terms: EnforceOne} }
