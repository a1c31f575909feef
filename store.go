package flyball

import "github.com/flyball/flyball/internal/engine/core"

// A Store keeps what each key has spent. The interface is sealed: other packages cannot implement it, because
// exactness rests on each store running the same arithmetic in one atomic step. A Limiter has a memory
// store by default, and package redisstore provides one for a fleet.
type Store interface {
	// Stats reports the store's condition, with no I/O.
	Stats() Stats

	core.Sealed
}

// Stats describes a store. Counts run from its start.
type Stats struct {
	// Shared reports whether the store's state is a whole fleet's, and not only this instance's.
	Shared bool

	// Degraded reports whether shared state is out of reach now.
	Degraded bool

	// Instances is how many instances share the store.
	Instances int

	// Keys is how many keys this process holds. A key counts once for each limit.
	Keys int64

	// Evicted is how many live keys were forgotten to make room. If it grows, raise Config.MaxKeys.
	Evicted int64

	// StateFile describes the file of [Limiter.Persist].
	StateFile struct {
		// Failing reports whether the last save failed, as on a full disk. Saving is tried again every few seconds.
		Failing bool

		// Damaged reports whether the file was damaged when it was opened. The log says what was recovered.
		Damaged bool
	}

	// Journal is how many entries wait to be written to Redis. Each is what one key spent in one window without it.
	Journal int64

	// JournalDropped is how many entries will never reach Redis, most often because the journal was full.
	JournalDropped int64

	// Backlogged is how many calls followed their failure mode because too many already waited for Redis.
	Backlogged int64

	// Unstored is how many calls had a new key that followed its failure mode, because Redis was at maxmemory.
	Unstored int64

	// Prefetched is how many charges were decided from prefetched allowance, without Redis.
	Prefetched int64

	// PrefetchedKeys is how many keys this instance holds prefetched allowance for. A key counts once for each limit.
	PrefetchedKeys int64

	// BatchSizes counts the round trips to Redis by how many calls each carried.
	BatchSizes Histogram

	// RoundTrips counts the round trips to Redis by how many microseconds each took.
	RoundTrips Histogram
}

// A Histogram counts observations by their bit length.
type Histogram = struct {
	// Counts[i] is how many observations were below 2^i, but not below 2^(i-1).
	Counts [32]uint64

	// Sum is the total of all observations.
	Sum uint64
}

type memoryStore struct{ core.Seal }

func (s memoryStore) Stats() Stats { return Stats(core.Unseal(s).Stats()) }
