package shed

import (
	"cmp"
	"container/heap"
	"slices"
	"time"
)

// usageHalfLife is how fast a client's past use of the upstream is forgiven.
const usageHalfLife = time.Second

// An account is a client that waits, or was served lately.
type account struct {
	Client
	waiting []*Permit     // oldest first
	usage   time.Duration // of the upstream's time
	last    time.Duration // that its latest request took
	held    int           // slots
	share   float64       // the most slots that it may hold
	cut     time.Time     // when its share was last cut
	index   int           // in the heap, while it waits
}

// A queue holds the waiting requests. The highest rank goes first, and in it the least usage.
type queue struct {
	accounts   map[Client]*account
	heap       []*account
	waiting    int
	deposit    time.Duration // the least that is billed when a request starts, lest one client take every slot first
	firstShare float64       // of a new account
	halved     time.Time
}

func newQueue(now time.Time, deposit time.Duration) *queue {
	return &queue{accounts: map[Client]*account{}, deposit: max(deposit, 1), firstShare: 1, halved: now}
}

func (q *queue) accountOf(client Client) *account {
	a := q.accounts[client]
	if a == nil {
		a = &account{Client: client, share: q.firstShare}
		q.accounts[client] = a
	}
	return a
}

func (q *queue) push(t *Permit, client Client) {
	a := q.accountOf(client)
	t.queue, t.account, a.waiting = q, a, append(a.waiting, t)
	if q.waiting++; len(a.waiting) == 1 {
		heap.Push(q, a)
	}
}

// isBlocked reports whether every client that waits has its share of slots.
func (q *queue) isBlocked() bool { return q.heap[0].hasItsShare() }

// pop removes the request whose turn it is. It holds a slot until it is billed.
func (q *queue) pop() *Permit {
	t := q.heap[0].waiting[0]
	t.deposit = max(q.deposit, t.account.last)
	t.account.usage += t.deposit
	t.account.held++
	q.remove(t)
	return t
}

func (q *queue) remove(t *Permit) {
	a := t.account
	switch last := len(a.waiting) - 1; t {
	case a.waiting[0]:
		a.waiting = a.waiting[1:]
	case a.waiting[last]:
		a.waiting = a.waiting[:last]
	default:
		a.waiting = slices.DeleteFunc(a.waiting, func(other *Permit) bool { return other == t })
	}
	if q.waiting--; len(a.waiting) > 0 {
		heap.Fix(q, a.index)
		return
	}
	heap.Remove(q, a.index)
	if a.usage == 0 && a.held == 0 {
		delete(q.accounts, a.Client)
	}
}

// bill replaces a request's deposit with the time that it took.
func (q *queue) bill(t *Permit, now time.Time) {
	a, took := t.account, now.Sub(t.started)
	a.growShare(now, took)
	a.held--
	a.usage, a.last = max(a.usage+took-t.deposit, 0), took
	q.reorder(a)
	if now.Sub(q.halved) < usageHalfLife {
		return
	}
	q.halved = now
	for client, a := range q.accounts {
		if a.usage /= 2; a.usage <= q.deposit/4 && a.held == 0 && len(a.waiting) == 0 {
			delete(q.accounts, client)
		}
	}
	heap.Init(q)
}

func (q *queue) reorder(a *account) {
	if len(a.waiting) > 0 {
		heap.Fix(q, a.index)
	}
}

// The rest is heap.Interface.

func (q *queue) Len() int { return len(q.heap) }

func (q *queue) Less(i, j int) bool {
	a, b := q.heap[i], q.heap[j]
	if a.hasItsShare() != b.hasItsShare() {
		return b.hasItsShare()
	}
	return cmp.Or(cmp.Compare(b.Rank, a.Rank), cmp.Compare(a.usage, b.usage), a.waiting[0].arrived.Compare(b.waiting[0].arrived)) < 0
}

func (q *queue) Swap(i, j int) {
	q.heap[i], q.heap[j] = q.heap[j], q.heap[i]
	q.heap[i].index, q.heap[j].index = i, j
}

func (q *queue) Push(x any) {
	a := x.(*account)
	a.index, q.heap = len(q.heap), append(q.heap, a)
}

func (q *queue) Pop() any {
	last := len(q.heap) - 1
	a := q.heap[last]
	q.heap[last], q.heap = nil, q.heap[:last]
	return a
}
