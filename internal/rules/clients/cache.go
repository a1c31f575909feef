package clients

import (
	"sync/atomic"
	"time"

	"github.com/maypok86/otter/v2"

	"github.com/flyball/flyball/internal/rules/config"
)

const (
	cacheBytes     = 64 << 20
	missCacheBytes = 16 << 20
	answerOverhead = 384
)

// An answer is what a lookup or a token said of a client, apart from any policy.
type answer struct {
	entry   config.ClientEntry // An entry without a name means that the key is unknown.
	doubt   Doubt              // If it is set, nobody could say whether the key is known.
	claims  map[string]any
	roles   []string // They are a token's, and its plan may be among them.
	signers *keySet  // These keys verified the token.
	size    int      // It is the length of the text that the answer was read from.

	asked   config.KeyHash // The lookup was asked about this.
	notices [2]notice      // One is for what was asked, and one for the client's name.

	freshUntil  time.Time // There is no need to ask again before this time.
	usableUntil time.Time

	bound atomic.Pointer[binding]
}

// A binding is an answer as one Directory reads it.
type binding struct {
	directory uint64
	client    Client
}

// A cache keeps the answers that are used most, within a number of bytes.
type cache struct{ *otter.Cache[digest, *answer] }

func newCache(bytes uint64) cache {
	return cache{otter.Must(&otter.Options[digest, *answer]{
		MaximumWeight: bytes,
		Weigher:       func(_ digest, a *answer) uint32 { return uint32(a.size + answerOverhead) },
	})}
}

// get returns nil if the key is not cached.
func (c cache) get(key digest) *answer {
	a, _ := c.GetIfPresent(key)
	return a
}

// A roster caches answers by key or token, and by name.
type roster struct{ byKey, byName cache }

func newRoster(bytes uint64) roster { return roster{newCache(bytes), newCache(bytes)} }

func (r *roster) put(key digest, a *answer) {
	r.byKey.Set(key, a)
	r.byName.Set(digestOfText(a.entry.Name), a)
}
