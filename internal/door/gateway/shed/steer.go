package shed

import "time"

// A steering follows the fastest request of each window in an overload. The adaptive limiter moves by a few
// slots at a time and cannot tell clients apart, so this keeps its floor up, and says when to hold a client back.
type steering struct {
	floor, leastFloor float64
	hasQueued         bool          // at some floor; until then it climbs fast
	base              time.Duration // the fastest latency with nothing queued
	bearable          habit         // like base, but it follows an upstream that has become slower

	window  window
	soonest *Permit       // of the window, the request that its client waited least for
	waited  time.Duration // for that one, here and at the upstream
}

// observe takes a finished request. If for a whole window every client was kept waiting, it returns the request that fared best.
func (s *steering) observe(now time.Time, t *Permit, finished sample, held int) (delayed *Permit) {
	s.window.add(finished, s.base)
	if waited := now.Sub(t.arrived); finished.outcome == served && (s.soonest == nil || waited < s.waited) {
		s.soonest, s.waited = t, waited
	}
	last, soonest := s.window, s.soonest
	if !last.isComplete(now) {
		return nil
	}
	s.window, s.soonest = window{start: now}, nil
	if soonest == nil {
		return nil
	}
	s.base, s.bearable.fastest = min(s.base, last.fastest.latency), min(s.bearable.fastest, last.fastest.latency)
	s.moveFloor(&last, min(float64(now.Sub(last.start))/float64(last.mean()+1), 1), held >= int(s.floor))
	if s.waited <= s.bearable.slow() {
		return nil
	}
	return soonest
}

// moveFloor takes the window's length in round trips, at most 1.
func (s *steering) moveFloor(last *window, rounds float64, isFull bool) {
	switch queued := last.fastest.latency - s.base; {
	case last.failed > 0 || queued > s.base+time.Millisecond:
		s.floor, s.hasQueued = max(s.floor*(1-0.1*rounds), s.leastFloor), true
	case !isFull || queued > s.base/2+time.Millisecond:
	case s.hasQueued:
		s.floor *= 1 + 0.05*rounds
	default:
		s.floor *= 1 + 0.25*rounds
	}
}
