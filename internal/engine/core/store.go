package core

import (
	"context"
	"errors"
	"time"
)

// MaxCharges is the most charges that one call may have.
const MaxCharges = 128

// FewCharges is how many charges a call keeps on its stack. Larger calls borrow room from a pool.
const FewCharges = 4

// ErrOverloaded means that too many calls already wait, and nothing was charged.
var ErrOverloaded = errors.New("too many calls are waiting for the rate limit store")

// A Seal hides a Store inside a public type. Embed it there under an unexported alias.
type Seal struct{ store Store }

// SealOf returns the seal of store.
func SealOf(store Store) Seal { return Seal{store} }

func (s Seal) unseal() Store { return s.store }

// Sealed is implemented only by types that embed a Seal.
type Sealed interface{ unseal() Store }

// Unseal returns the Store inside a flyball.Store.
func Unseal(s Sealed) Store { return s.unseal() }

// A Store keeps what each key has spent, and owns the clock. Its implementations are the memory store and
// that of package redisstore.
type Store interface {
	// Apply judges and charges in one atomic step, and writes one result for each charge.
	// The charges are valid, and no two refer to the same state. Apply keeps neither slice.
	Apply(ctx context.Context, call Call, charges []Charge, results []Result) (Receipt, error)

	// Reset forgets the state of the charges' keys, except for their top-ups.
	Reset(ctx context.Context, charges []Charge) error

	// UseClock replaces the store's clock. It is called, if at all, before any other method.
	UseClock(now func() time.Time)

	// SetOverride stores o in place of any override with its ID. If o has ended, it only removes that one.
	SetOverride(ctx context.Context, o Override) error

	// Overrides returns a view that must not be changed, with no I/O, and may hold
	// some that have ended. Other instances' changes reach it within a second.
	Overrides() map[OverrideID]Override

	// Stats reports the store's condition, with no I/O.
	Stats() Stats
}

// A Call holds what applies to all the charges of one Store.Apply.
type Call struct {
	// MaxDelay is the longest that a leaky bucket may queue the call: 0 for Allow, Never for Reserve.
	MaxDelay time.Duration

	// Corrects is the call that this one settles or releases, if any. Its charges go to where that
	// call's went, and a credit goes to the window of that time. Without it, a credit takes back the
	// most recent spending.
	Corrects Receipt
}

// A Receipt identifies a call to the store that judged it.
type Receipt struct {
	At       int64  // It is the store's time.
	ID       uint64 // It is unique and not 0, and names the call's slots.
	Degraded bool   // Some result of the call was degraded.
}

// MaxOverrides is the most overrides that a store holds.
const MaxOverrides = 10_000

// ErrTooManyOverrides is returned by Store.SetOverride past MaxOverrides.
var ErrTooManyOverrides = errors.New("the store already holds 10,000 bans and overrides")

// An OverrideID is a cryptographic hash of what an override applies to.
type OverrideID [16]byte

// An Override is an operator's ban or change of limit, of which every instance holds a copy.
type Override struct {
	ID    OverrideID
	Value string // The store does not read it. It is never a secret.
	Until time.Time
}

// Stats describes a store. Its fields are those of flyball.Stats, which documents them.
type Stats struct {
	Shared    bool
	Degraded  bool
	Instances int
	Keys      int64
	Evicted   int64
	StateFile FileStats

	Journal        int64
	JournalDropped int64

	Backlogged int64
	Unstored   int64

	Prefetched     int64
	PrefetchedKeys int64

	BatchSizes Histogram
	RoundTrips Histogram
}

// FileStats describes a store's state file.
type FileStats = struct {
	Failing bool // The last save failed.
	Damaged bool // It was damaged when it was opened.
}

// A Histogram counts observations by their bit length: Counts[i] holds those below 2^i and not below 2^(i-1).
type Histogram = struct {
	Counts [32]uint64
	Sum    uint64
}
