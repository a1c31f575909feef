package redisstore

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"time"

	"github.com/redis/rueidis"
)

// clockSlack is how far, in microseconds, Redis's clock may be behind our estimate of it.
const clockSlack = 60_000_000

// A carrier takes one batch at a time to Redis and back. Its lane's mutex guards the fields from out on.
type carrier struct {
	*lane
	batch batch
	limit sharedDeadline

	out      []*request  // the calls that wait for this batch's reply
	dueAt    int64       // when the watchdog next looks at it, in real ticks
	silences int         // how often the watchdog has found that it waits for Redis alone
	watchdog *time.Timer // nil if the carrier has no goroutine
}

func startCarrier(l *lane) *carrier {
	c := &carrier{lane: l}
	c.watchdog = time.AfterFunc(time.Hour, c.watch)
	c.watchdog.Stop()
	go func() {
		for {
			select {
			case <-l.wake:
				c.carryAll()
			case <-l.ctx.Done():
				return
			}
		}
	}()
	return c
}

func (c *carrier) carryAll() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.gather(); c.isReady(); c.gather() {
		c.carry()
	}
}

// gather lets callers that are ready to run join a small batch. With an idle processor, that takes no time.
func (c *carrier) gather() {
	for seen := 0; len(c.waiting) > seen && len(c.waiting) < 2*minOverlap; {
		seen = len(c.waiting)
		c.mu.Unlock()
		runtime.Gosched()
		c.mu.Lock()
	}
}

// carry sends one batch, and finishes the calls that the script did. It holds the lane's mutex but for the slow parts.
func (c *carrier) carry() {
	c.busy++
	defer func() { c.busy-- }()
	s, b := c.store, &c.batch
	waiting := c.waiting
	if c.singly > 0 {
		waiting, c.singly = waiting[:1], c.singly-1
	}
	b.fill(waiting)
	trip := roundTrip{sent: s.realTicks()}
	when := c.window(trip.sent)
	keys, args := b.encode(&s.names, when, s.lease)
	c.waiting, c.lastSize = slices.Delete(c.waiting, 0, len(b.requests)), len(b.requests)
	c.out, c.silences = b.requests, 0

	answer, err := c.exchange(keys, args)
	trip.received = s.realTicks()
	switch {
	case c.out == nil: // its callers were answered without it
		return
	case errors.Is(err, context.DeadlineExceeded) && c.watchdog == nil && s.isBehind(trip.sent+s.timeout.Microseconds()):
		c.fail(c.out, errMayBeRun)
		c.out = nil
		return
	case err != nil:
		c.handleFailure(err)
		return
	}
	done := b.requests[:answer.done()]
	c.out, c.tripTime = nil, trip.received-trip.sent
	c.learnClock(answer.now(), trip)
	c.putBack(b.requests[len(done):])
	if len(done) == 0 { // it wrote nothing, and has told us Redis's time
		if c.late++; c.late > 3 {
			c.tripLocked(errLate)
		}
		return
	}
	c.late = 0

	c.mu.Unlock()
	s.roundTrips.observe(uint64(trip.received - trip.sent))
	s.batchSizes.observe(uint64(len(done)))
	if when.replaced() {
		trip = roundTrip{answer.now(), answer.now()}
	}
	b.replay(answer)
	s.refusals.learn(b, answer.now(), trip)
	refunds := 0
	for _, r := range done {
		refunds += r.refunds()
		r.finish(nil)
	}
	c.mu.Lock()
	c.refunds -= refunds
}

// exchange bounds the callers' wait by the watchdog, or where the caller itself waits, by the connection's deadline.
func (c *carrier) exchange(keys, args []string) (reply, error) {
	patience := c.store.timeout
	if c.watchdog != nil {
		patience = c.store.patience()
		c.setWatchdog()
		defer c.watchdog.Stop()
	}
	script := c.batch.script()
	c.exchanges.Add(1)
	c.mu.Unlock()
	defer c.mu.Lock()
	defer c.exchanges.Done()
	return replyOf(script.Exec(c.limit.after(patience), c.client, keys, args))
}

// handleFailure deals with a batch that failed. It is sent again only if Redis says that it did not run.
func (c *carrier) handleFailure(err error) {
	answer, answered := rueidis.IsRedisErr(err)
	if !answered || isScriptError(answer) {
		c.tripLocked(err)
		return
	}
	out := c.out
	c.out = nil
	switch {
	case !answer.IsTryAgain():
		c.putBack(out)
		c.tripLocked(err)
	case len(out) > 1: // the slot is moving, and has keys on two nodes; a call to one key can always run
		c.putBack(out)
		c.singly += len(out)
	default:
		c.fail(out, errNotRun)
	}
}

func (c *carrier) window(ticks int64) window {
	if c.store.custom() == nil {
		now := ticks + c.clockAhead.Load()
		return window{earliest: now - clockSlack, deadline: now + c.store.timeout.Microseconds()}
	}
	// Every call of the batch is under way at the time that the last of them read.
	now := c.batch.requests[0].ticks
	for _, r := range c.batch.requests {
		now = max(now, r.ticks)
	}
	return window{now, now}
}

// A sharedDeadline lets exchanges in quick succession use one context, since making it is a twentieth of a lone call's time.
type sharedDeadline struct {
	ctx    context.Context
	cancel context.CancelFunc
}

// after returns a context that ends after patience, or 1% later.
func (d *sharedDeadline) after(patience time.Duration) context.Context {
	if d.ctx != nil {
		if deadline, _ := d.ctx.Deadline(); time.Until(deadline) >= patience {
			return d.ctx
		}
		d.cancel()
	}
	d.ctx, d.cancel = context.WithTimeout(context.Background(), patience+patience/100)
	return d.ctx
}
