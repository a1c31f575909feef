package redisstore

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/rueidis"

	"github.com/flyball/flyball/internal/core"
)

const (
	// maxBacklog is the most calls that wait for Redis, in all lanes together.
	maxBacklog = 16_384

	// clockSlack is how far, in microseconds, Redis's clock may be behind our estimate of it.
	clockSlack = 60_000_000
)

// How a request ends when Redis gives no answer.
var (
	errNotRun    = errors.New("the rate limit store is out of reach")
	errMayBeRun  = errors.New("the rate limit store did not answer")
	errNoAnswer  = errors.New("no answer within the timeout")
	errTooNarrow = errors.New("calls keep arriving after their deadline")
)

// A lane carries the calls that can share a script: all of them, or on a cluster those of one tag.
// It has one batch in flight, and the calls that come meanwhile make up the next.
type lane struct {
	*link
	tag  uint8
	wake chan struct{}

	// down is the breaker. A failed batch opens it, and only the monitor's probe closes it.
	down atomic.Bool

	mu       sync.Mutex
	waiting  []*request
	inFlight int   // how many of waiting are in the batch that is out
	sentAt   int64 // when that left, in real ticks
	overdue  int   // how often the watchdog has put off its verdict on it
	busyFor  int64 // the real ticks for which full batches have left others waiting
	watchdog *time.Timer

	// talking keeps upkeep from sharing the connection with a batch, after which
	// rueidis would pass every command through two goroutines more.
	talking sync.Mutex

	batch      batch
	clockAhead int64 // the least by which Redis's clock is ahead of the real ticks
}

func newLane(link *link, tag uint8) *lane {
	l := &lane{link: link, tag: tag, wake: make(chan struct{}, 1), clockAhead: link.store.started.UnixMicro()}
	l.down.Store(true)
	l.watchdog = time.AfterFunc(time.Hour, l.checkOverdue)
	l.watchdog.Stop()
	go l.run()
	return l
}

// submit queues r, whose done is then signalled, or fails at once.
func (l *lane) submit(r *request) error {
	l.mu.Lock()
	waiting := len(l.waiting)
	switch {
	case l.down.Load():
		l.mu.Unlock()
		return errNotRun
	case (waiting >= maxBacklog/len(l.lanes) || l.busyFor > l.store.timeout.Microseconds()) && !r.isUpkeep():
		l.mu.Unlock()
		return core.ErrOverloaded
	}
	l.waiting = append(l.waiting, r)
	l.mu.Unlock()
	if waiting == 0 {
		select {
		case l.wake <- struct{}{}:
		default:
		}
	}
	return nil
}

func (l *lane) run() {
	for {
		select {
		case <-l.wake:
			l.drain()
		case <-l.ctx.Done():
			return
		}
	}
}

func (l *lane) drain() {
	singly, late := 0, 0
	for {
		sent, done, err := l.exchange(singly > 0)
		switch redisErr, _ := rueidis.IsRedisErr(err); {
		case sent == 0:
			return
		case redisErr != nil && redisErr.IsTryAgain():
			// The slot is moving, and has keys on two nodes. A call with one key can always run.
			if singly = max(singly-1, sent); sent == 1 {
				singly--
				l.giveUpFirst()
			}
		case err != nil:
			l.trip(err)
		case done > 0:
			singly, late = max(singly-1, 0), 0
		case late == 3:
			l.trip(errTooNarrow)
		default: // it wrote nothing, and has told us Redis's time
			late++
		}
	}
}

// exchange sends one batch, and finishes the calls that the script did. Any others stay first in line.
func (l *lane) exchange(singly bool) (sent, done int, err error) {
	s, b := l.store, &l.batch
	l.mu.Lock()
	waiting := l.waiting
	if len(waiting) == 0 {
		l.mu.Unlock()
		return 0, 0, nil
	}
	if singly {
		waiting = waiting[:1]
	}
	b.fill(waiting)
	sent, l.sentAt = len(b.requests), s.realTicks()
	when, trip := l.window(), roundTrip{sent: l.sentAt}
	keys, args := b.encode(&s.names, when, s.lease)
	l.inFlight, l.overdue = sent, 0
	l.watchdog.Reset(s.timeout)
	l.mu.Unlock()

	answer, err := l.eval(batchScript, keys, args).AsBytes()
	if err == nil && len(answer) < replyHeaderSize {
		err = fmt.Errorf("a reply of %d bytes makes no sense", len(answer))
	}
	trip.received = s.realTicks()

	l.mu.Lock()
	l.watchdog.Stop()
	if l.inFlight == 0 { // its callers were answered without it
		l.mu.Unlock()
		return sent, sent, nil
	}
	if err != nil {
		if _, refusedWhole := rueidis.IsRedisErr(err); refusedWhole && !isScriptError(err) {
			l.inFlight = 0
		}
		l.mu.Unlock()
		return sent, 0, err
	}
	now, done := reply(answer).now(), reply(answer).done()
	l.inFlight, l.waiting = 0, slices.Delete(l.waiting, 0, done)
	l.noteBacklog(trip)
	l.mu.Unlock()

	s.roundTrips.observe(uint64(trip.received - trip.sent))
	if l.clockAhead = now - trip.received; done == 0 {
		return sent, 0, nil
	}
	if s.batchSizes.observe(uint64(done)); when.replaced {
		trip = roundTrip{now, now}
	}
	b.replay(answer)
	s.refusals.learn(b, now, trip)
	for _, r := range b.requests[:done] {
		r.finish(nil)
	}
	return sent, done, nil
}

// noteBacklog estimates how long a newcomer would wait before its own batch left.
func (l *lane) noteBacklog(trip roundTrip) {
	l.busyFor = int64(len(l.waiting)/maxBatchCharges) * (trip.received - trip.sent)
}

func (l *lane) window() window {
	if l.store.custom() == nil {
		now := l.sentAt + l.clockAhead
		return window{earliest: now - clockSlack, deadline: now + l.store.timeout.Microseconds()}
	}
	// Every call of the batch is under way at the time that the last of them read.
	now := l.batch.requests[0].ticks
	for _, r := range l.batch.requests {
		now = max(now, r.ticks)
	}
	return window{now, now, true}
}

// eval runs a script. Its deadline only frees the connection: no caller waits that long.
func (l *lane) eval(script *rueidis.Lua, keys, args []string) rueidis.RedisResult {
	l.talking.Lock()
	defer l.talking.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), l.store.patience())
	defer cancel()
	return script.Exec(ctx, l.client, keys, args)
}

// checkOverdue opens the breaker on a batch that has had no answer. If this process was itself held
// up, the answer may lie unread, so it waits that much longer: our own load is no outage.
func (l *lane) checkOverdue() {
	time.Sleep(time.Millisecond)
	runtime.Gosched()

	l.mu.Lock()
	defer l.mu.Unlock()
	timeout := l.store.timeout
	excess := time.Duration(l.store.realTicks()-l.sentAt)*time.Microsecond - timeout
	switch {
	case l.inFlight == 0 || excess < 0:
	case excess > timeout/10 && l.overdue < 3:
		grace := min(excess, timeout)
		l.overdue++
		l.sentAt += (excess + grace).Microseconds()
		l.watchdog.Reset(grace)
	default:
		l.tripLocked(errNoAnswer)
	}
}

// trip opens the breaker, and fails all the calls in the lane.
func (l *lane) trip(cause error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tripLocked(cause)
}

func (l *lane) tripLocked(cause error) {
	if !l.down.Swap(true) {
		l.store.noteOutage(cause)
	}
	for i, r := range l.waiting {
		if i < l.inFlight {
			r.finish(errMayBeRun)
		} else {
			r.finish(errNotRun)
		}
	}
	l.waiting, l.inFlight, l.busyFor = nil, 0, 0
}

func (l *lane) giveUpFirst() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.waiting) > 0 {
		l.waiting[0].finish(errNotRun)
		l.waiting = slices.Delete(l.waiting, 0, 1)
		l.busyFor = 0
	}
}
