package shed

import (
	"cmp"
	"time"
)

// advance ends a trial or an overload that is over, and gives the free places to those who wait.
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
		s.queue.beFair(s.overload.latency)
	}
	s.trial, s.watch = nil, watch{usual: usual, seeded: true, limited: s.overload != nil}
}

// startNext reports false if there is no place.
func (s *Shedder) startNext(now time.Time) bool {
	switch {
	case s.trial != nil:
		if s.trial.inFlight == s.trial.limit {
			return false
		}
		t := s.queue.pop()
		t.trial = s.trial
		s.trial.inFlight++
		s.start(t, now)
	case s.overload != nil:
		permit, ok := s.overload.TryAcquirePermit()
		if !ok {
			s.overload.lastFull = now
			return false
		}
		t := s.queue.pop()
		t.overload, t.permit = s.overload, permit
		s.holdPermit(t, s.overload.longestHold())
		s.start(t, now)
	default:
		s.start(s.queue.pop(), now)
	}
	return true
}

// holdPermit has t's permit recorded and given back after d.
func (s *Shedder) holdPermit(t *ticket, d time.Duration) {
	t.expiry = time.AfterFunc(d, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if t.permit != nil {
			t.permit.Record()
			t.permit = nil
			s.advance(time.Now())
		}
	})
}

// returnPermit returns how long the request is taken to have used the upstream.
func (s *Shedder) returnPermit(t *ticket, finished sample) time.Duration {
	t.expiry.Stop()
	var longer time.Duration
	switch finished.outcome {
	case failed: // the limiter knows only latency, so to it a failure is a slow request
		longer = t.overload.penalty()
	case abandoned: // the upstream may well work on
		longer = t.overload.latency - finished.latency
	}
	if longer > 0 {
		s.holdPermit(t, longer)
		return finished.latency + longer
	}
	t.permit.Record()
	t.permit = nil
	return finished.latency
}

func (s *Shedder) finish(t *ticket, result outcome) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	finished := sample{now.Sub(t.started), t.crowd, result}
	s.inFlight--
	used := finished.latency
	if t.permit != nil {
		used = s.returnPermit(t, finished)
	}
	if t.account != nil && s.queue != nil {
		s.queue.bill(t.account.Client, used, now)
	}
	if t.trial != nil {
		t.trial.observe(now, finished)
	} else if s.trial == nil && (s.overload == nil || !t.started.Before(s.overload.restarted)) {
		s.observe(now, finished)
	}
	s.advance(now)
}

func (s *Shedder) observe(now time.Time, finished sample) {
	switch a, alarmed := s.watch.observe(now, finished, s.inFlight); {
	case !alarmed:
	case s.overload == nil || a.failing:
		s.trial, s.queue = newTrial(now, a), cmp.Or(s.queue, newQueue(now))
	default: // the limiter has let a queue build up, or the upstream has slowed further
		s.overload.Reset()
		s.overload.restarted, s.watch = now, watch{usual: s.watch.usual, limited: true}
	}
}
