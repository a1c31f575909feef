package shed

import (
	"time"
)

// advance ends a trial or an overload that is over, and gives the free slots to those who wait.
func (s *Shedder) advance(now time.Time) {
	if s.queue == nil {
		return
	}
	if s.trial != nil && s.trial.isOver(now) {
		s.endTrial(now)
	}
	if s.trial == nil && s.overload != nil && s.queue.waiting <= 1 && now.Sub(s.overload.lastFull) > recoveryTime {
		s.overload, s.watch.limited = nil, false
	}
	for s.queue.waiting > 0 {
		if !s.startNext(now) {
			break
		}
	}
	if s.trial == nil && s.overload == nil {
		s.queue = nil
	}
}

func (s *Shedder) endTrial(now time.Time) {
	t := s.trial
	usual := t.habit // if the trial did not help, this is how the upstream now is
	if t.helped() {
		usual = habit{t.samples.fastest.latency, t.samples.errorShare(), t.capacity()}
		s.overload = newOverload(now, t)
		s.queue.widenShares(max(float64(s.overload.limit())/2, 2))
	}
	s.trial, s.watch = nil, watch{usual: usual, seeded: true, limited: s.overload != nil}
}

// startNext reports false if there is no slot.
func (s *Shedder) startNext(now time.Time) bool {
	switch {
	case s.trial != nil:
		if s.trial.inFlight == s.trial.limit || s.queue.isBlocked() {
			return false
		}
		t := s.queue.pop()
		s.queue.setShare(t.account, float64(s.trial.limit/len(s.queue.accounts)+1))
		t.trial = s.trial
		s.trial.inFlight++
		s.start(t, now)
	case s.overload != nil:
		if s.overload.held >= s.overload.limit() || s.queue.isBlocked() {
			s.overload.lastFull = now
			return false
		}
		t := s.queue.pop()
		t.overload = s.overload
		t.permit, _ = s.overload.limiter.TryAcquirePermit()
		s.overload.held++
		s.releaseAfter(t, s.overload.longestHold())
		s.start(t, now)
	default:
		s.start(s.queue.pop(), now)
	}
	return true
}

func (s *Shedder) releaseAfter(t *Permit, d time.Duration) {
	t.expiry = time.AfterFunc(d, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		now := time.Now()
		t.release(now)
		s.advance(now)
	})
}

// release gives back t's slot, if it still holds one.
func (t *Permit) release(now time.Time) {
	if t.queue == nil {
		return
	}
	t.queue.bill(t, now)
	t.queue = nil
	if t.overload != nil {
		t.overload.held--
	}
	if t.permit != nil {
		t.permit.Record()
	}
}

// steer learns from a request that an overload admitted, and returns how much longer it holds its slot.
func (s *Shedder) steer(now time.Time, t *Permit, finished sample) time.Duration {
	o := t.overload
	switch delayed := o.steering.observe(now, t, finished, o.held); {
	case delayed == nil || delayed.arrived.Before(o.since):
	case t.queue.makeRoomFor(delayed, now):
		o.restarted, s.watch = now, watch{usual: s.watch.usual, limited: true} // a lower limit would not help
	default: // nobody is in the way, so the upstream may just be slower
		o.steering.bearable.fastest = finished.latency
	}
	switch finished.outcome {
	case failed: // the limiter knows only latency, so to it a failure is a slow request
		return o.penalty()
	case abandoned: // the upstream may well work on
		return o.latency - finished.latency
	}
	return 0
}

func (s *Shedder) finish(t *Permit, result outcome) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	finished := sample{now.Sub(t.started), t.crowd, result}
	s.inFlight--
	s.leaveLane(t, result, now)
	var longer time.Duration
	if t.overload != nil && t.expiry.Stop() {
		longer = s.steer(now, t, finished)
	}
	if longer > 0 {
		s.releaseAfter(t, longer)
	} else {
		t.release(now)
	}
	if t.trial != nil {
		t.trial.observe(now, finished)
	} else if s.isWatched(t, now) {
		s.observe(now, t, finished)
	}
	s.advance(now)
}

// isWatched leaves out slow requests that a lane let go together, whose ending together would look like a queue.
func (s *Shedder) isWatched(t *Permit, now time.Time) bool {
	switch {
	case s.trial != nil:
		return false
	case s.overload != nil:
		return !t.started.Before(s.overload.restarted)
	}
	return t.turn == nil || t.lane.isFlowing(now)
}

func (s *Shedder) observe(now time.Time, t *Permit, finished sample) {
	switch a, alarmed := s.watch.observe(now, finished, s.inFlight); {
	case !alarmed:
	case s.overload == nil && !a.failing && (s.isLaneInCharge(now) || s.isOvertaken(a.witness, now)):
	case s.overload == nil || a.failing:
		if s.trial = newTrial(now, a); s.queue == nil {
			s.queue = newQueue(now, a.usual.fastest)
		}
	case s.queue.makeRoomFor(t, now): // Heavy clients hold the slots, so a lower limit would only keep light ones out.
		s.overload.restarted, s.watch = now, watch{usual: s.watch.usual, limited: true}
	default: // the limiter has let a queue build up, or the upstream has slowed further
		s.overload.limiter.Reset()
		s.overload.restarted, s.watch = now, watch{usual: s.watch.usual, limited: true}
	}
}
