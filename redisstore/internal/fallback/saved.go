package fallback

import (
	"github.com/flyball/flyball/redisstore/internal/journal"
	"github.com/flyball/flyball/redisstore/internal/wire"
)

// TakeLasting takes out of the journal what is worth keeping for another process.
func (j *Judge) TakeLasting(now int64) *journal.Saved {
	j.lockAt(now)
	defer j.mu.Unlock()
	return j.journal.TakeLasting(now)
}

// Restore takes over what another process has left. That counts against each key's share, so that
// restarts neither multiply a share nor lift a ban.
func (j *Judge) Restore(saved *journal.Saved, now int64) {
	j.lockAt(now)
	defer j.mu.Unlock()
	j.journal.Restore(saved, now, func(it *wire.Item, owed int64) { j.restart(chargeOf(it, it.Def), owed) })
}
