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
	waiting []*ticket     // oldest first
	usage   time.Duration // of the upstream's time
	index   int           // in the heap, while it waits
}

// A queue holds the waiting requests. It is first come, first served until it is told to be fair, so that a
// trial sees the same mix of requests as the alarm did. Then the highest rank goes first, and in it the least usage.
type queue struct {
	accounts map[Client]*account
	heap     []*account
	waiting  int
	deposit  time.Duration // billed when a request starts, lest one client take every place first; 0 until fair
	halved   time.Time
}

func newQueue(now time.Time) *queue { return &queue{accounts: map[Client]*account{}, halved: now} }

func (q *queue) beFair(deposit time.Duration) {
	q.deposit = max(deposit, 1)
	heap.Init(q)
}

func (q *queue) accountOf(client Client) *account {
	a := q.accounts[client]
	if a == nil {
		a = &account{Client: client}
		q.accounts[client] = a
	}
	return a
}

func (q *queue) push(t *ticket, client Client) {
	a := q.accountOf(client)
	t.account, a.waiting = a, append(a.waiting, t)
	if q.waiting++; len(a.waiting) == 1 {
		heap.Push(q, a)
	}
}

// pop removes the request whose turn it is.
func (q *queue) pop() *ticket {
	t := q.heap[0].waiting[0]
	t.account.usage += q.deposit
	q.remove(t)
	return t
}

func (q *queue) remove(t *ticket) {
	a := t.account
	switch last := len(a.waiting) - 1; t {
	case a.waiting[0]:
		a.waiting = a.waiting[1:]
	case a.waiting[last]:
		a.waiting = a.waiting[:last]
	default:
		a.waiting = slices.DeleteFunc(a.waiting, func(other *ticket) bool { return other == t })
	}
	if q.waiting--; len(a.waiting) > 0 {
		heap.Fix(q, a.index)
		return
	}
	heap.Remove(q, a.index)
	if a.usage == 0 {
		delete(q.accounts, a.Client)
	}
}

// bill replaces a request's deposit with the time that it took.
func (q *queue) bill(client Client, took time.Duration, now time.Time) {
	a := q.accountOf(client)
	if a.usage = max(a.usage+took-q.deposit, 0); len(a.waiting) > 0 {
		heap.Fix(q, a.index)
	}
	if now.Sub(q.halved) < usageHalfLife {
		return
	}
	q.halved = now
	for client, a := range q.accounts {
		if a.usage /= 2; a.usage <= q.deposit/4 && len(a.waiting) == 0 {
			delete(q.accounts, client)
		}
	}
	heap.Init(q)
}

// The rest is heap.Interface.

func (q *queue) Len() int { return len(q.heap) }

func (q *queue) Less(i, j int) bool {
	a, b := q.heap[i], q.heap[j]
	order := a.waiting[0].arrived.Compare(b.waiting[0].arrived)
	if q.deposit > 0 {
		order = cmp.Or(cmp.Compare(b.Rank, a.Rank), cmp.Compare(a.usage, b.usage), order)
	}
	return order < 0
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
