package flyball

import (
	"container/list"
	"context"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/flyball/flyball/internal/engine/core"
)

// freshFor is how long a newcomer trusts what a line knows. Other processes may give back allowance unannounced.
const freshFor = time.Second

// lines keep the callers of Wait in order. Each stands in the line of one limit and key that has no room for it,
// and only the first of a line asks the store. A line ends with its last waiter.
type lines struct {
	count atomic.Int64 // This is len(all), for callers that can skip the lock while it is 0.
	mu    sync.Mutex
	all   map[lineID]*line
}

type lineID struct {
	limit [2]uint64
	shape core.Shape
	key   string
}

func lineOf(c core.Charge) lineID {
	def := core.DefOf(c.Limit)
	return lineID{def.ID, def.Shape, c.Key}
}

type line struct {
	id      lineID
	waiters list.List
	cost    float64 // This is the sum over all waiters.
	seen    Result  // The store said this of the key at seenAt, which is zero if nothing is known.
	seenAt  time.Time
}

// soonest returns a time before which the store cannot have admitted that much cost.
func (q *line) soonest(cost float64) time.Time {
	shape, lacking := &q.id.shape, cost-float64(q.seen.Remaining)
	if lacking <= 0 || q.seen.Degraded || shape.Kind == core.Concurrent {
		return q.seenAt
	}
	periods := math.Floor((lacking - 1) / float64(shape.Capacity))
	micros := periods * float64(shape.Period)
	if shape.Kind.IsBucket() {
		micros = math.Ceil((lacking - 1) * float64(shape.Period) / float64(shape.Rate))
	}
	micros = min(micros, float64(core.MaxDrain.Microseconds()))
	return q.seenAt.Add(q.seen.ResetAfter).Add(time.Duration(micros) * time.Microsecond)
}

func (q *line) wakeFirst() {
	select {
	case q.waiters.Front().Value.(*waiter).wake <- struct{}{}:
	default:
	}
}

// reconsider makes the first waiter for each charge ask again, since allowance has come back.
func (ls *lines) reconsider(charges ...core.Charge) {
	if ls.count.Load() == 0 {
		return
	}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for _, c := range charges {
		if q := ls.all[lineOf(c)]; q != nil {
			q.seen, q.seenAt = Result{}, time.Time{}
			q.wakeFirst()
		}
	}
}

// A waiter is one call of Wait.
type waiter struct {
	*lines
	charges []Charge
	results []Result

	line  *line // This is nil while the waiter stands in none.
	index int   // The waiter stands in the line of this charge.
	entry *list.Element
	wake  chan struct{}
}

func (w *waiter) cost() float64 { return float64(w.charges[w.index].Cost()) }

// joinOthers takes the end of a line in which others already wait for one of the charges, if there is one.
func (w *waiter) joinOthers() (joined, stale bool) {
	if w.count.Load() == 0 {
		return false, false
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for i, c := range w.charges {
		if q := w.all[lineOf(c.core())]; q != nil && c.Mode().binds() && c.Cost() > 0 {
			w.enter(q, i)
			return true, time.Since(q.seenAt) > freshFor
		}
	}
	return false, false
}

// standFor puts the waiter in the line of a charge that was just refused. A waiter already in that line keeps its position.
func (w *waiter) standFor(index int) {
	if w.line != nil && w.index != index {
		w.leave(true)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.line == nil {
		id := lineOf(w.charges[index].core())
		if w.all[id] == nil {
			w.all[id] = &line{id: id}
			w.count.Add(1)
		}
		w.enter(w.all[id], index)
	}
	w.learn()
}

func (w *waiter) enter(q *line, index int) {
	w.line, w.index, w.wake = q, index, make(chan struct{}, 1)
	w.entry = q.waiters.PushBack(w)
	q.cost += w.cost()
}

func (w *waiter) learn() { w.line.seen, w.line.seenAt = w.results[w.index], time.Now() }

// share tells the line what the waiter has just peeked at.
func (w *waiter) share() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.learn()
	w.line.wakeFirst()
}

// leave lets the next waiter move up. If the results are fresh, they tell that one how long to sleep.
func (w *waiter) leave(fresh bool) {
	q := w.line
	if q == nil {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if fresh {
		w.learn()
	}
	wasFirst := q.waiters.Front() == w.entry
	q.waiters.Remove(w.entry)
	q.cost -= w.cost()
	w.line = nil
	if q.waiters.Len() == 0 {
		delete(w.all, q.id)
		w.count.Add(-1)
	} else if wasFirst {
		q.wakeFirst()
	}
}

// turn returns the earliest that the waiter can go, if all ahead of it stay. It must be the first or have just joined.
func (w *waiter) turn() time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	q, cost := w.line, w.line.cost
	if q.waiters.Front() == w.entry {
		cost = w.cost()
	}
	if q.id.shape.Kind == core.LeakyBucket { // Its queue must drain as well.
		cost += float64(q.id.shape.Capacity) - w.cost()
	}
	return time.Until(q.soonest(cost))
}

// await blocks until the waiter is first and its charge may fit, or ctx ends.
// Unless news comes, it blocks for no less than atLeast.
func (w *waiter) await(ctx context.Context, atLeast time.Duration) {
	for ; ; atLeast = 0 {
		var due <-chan time.Time
		w.mu.Lock()
		if w.line.waiters.Front() == w.entry {
			due = time.After(max(atLeast, time.Until(w.line.soonest(w.cost()))))
		}
		w.mu.Unlock()
		select {
		case <-w.wake:
		case <-due:
			return
		case <-ctx.Done():
			return
		}
	}
}
