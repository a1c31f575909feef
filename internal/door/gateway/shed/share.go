package shed

import (
	"container/heap"
	"time"
)

func (a *account) hasItsShare() bool { return a.held >= int(a.share) }

// growShare takes a finished request. A share that is in full use grows
// by half each round trip; after a cut it starts from nothing and speeds up.
func (a *account) growShare(now time.Time, took time.Duration) {
	if a.hasItsShare() {
		roundsSinceCut := float64(now.Sub(a.cut)) / float64(took+1)
		a.share += min(0.03*roundsSinceCut, 0.5)
	}
}

func (q *queue) setShare(a *account, share float64) {
	a.share = share
	q.reorder(a)
}

// widenShares lets every client, and each one to come, hold at least so many slots.
func (q *queue) widenShares(least float64) {
	q.firstShare = least
	for _, a := range q.accounts {
		a.share = max(a.share, least)
	}
	heap.Init(q)
}

// makeRoomFor cuts the shares of the heavy clients that should give way to delayed, and reports whether there are any.
// Order alone is not enough: long requests take each slot that light clients leave free for a moment, and keep it.
func (q *queue) makeRoomFor(delayed *Permit, now time.Time) (found bool) {
	var total time.Duration
	for _, a := range q.accounts {
		total += a.usage
	}
	light, mean := delayed.account, total/time.Duration(len(q.accounts))
	for _, a := range q.accounts {
		isHeavier := a.usage > 3*light.usage || a.last > 3*now.Sub(delayed.started) // a queue swells everyone's usage
		givesWay := a.Rank < light.Rank || a.Rank == light.Rank && isHeavier
		if !givesWay || a.usage < mean || a.held <= 1 {
			continue
		}
		found = true
		if lastCutHasTold := delayed.arrived.Sub(a.cut) > a.last/2; lastCutHasTold {
			a.cut = now
			q.setShare(a, min(max(0.8*float64(a.held), a.share/2), a.share))
		}
	}
	return found
}
