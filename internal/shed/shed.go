// Package shed keeps an overloaded upstream working, by refusing what it cannot take, fairly.
//
// A Shedder is in one of three states. Calm, it lets everything through and watches. When latency and
// concurrency climb together, or errors do, it holds a trial: it admits few requests, makes the rest wait,
// and refuses none. If that does not help, the upstream is slow or broken rather than overloaded, and all is
// calm again. If it does, the upstream is overloaded: failsafe-go's adaptive limiter tracks its capacity from the
// trial's estimate, free places go to the highest plan's lightest client, and who waits too long gets 503.
package shed

import (
	"cmp"
	"context"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"

	"github.com/failsafe-go/failsafe-go/adaptivelimiter"

	"github.com/flyball/flyball/internal/answer"
)

// A Client is who sent a request.
type Client struct {
	Key  string
	Rank int // of its plan: the lowest is shed first
}

// Stats describes a Shedder.
type Stats struct {
	Shed     int64 // requests, since the start
	Limit    int   // on requests in flight; 0 while there is none
	InFlight int   // requests whose response has not begun
	Waiting  int
}

// A Shedder guards one upstream. It is safe for concurrent use, and has no goroutine of its own.
type Shedder struct {
	mu       sync.Mutex
	inFlight int
	shed     int64
	watch    watch
	queue    *queue    // nil while calm
	trial    *trial    // nil unless one is on
	overload *overload // nil unless there is one; a trial may interrupt it
}

// New returns a calm Shedder.
func New() *Shedder { return new(Shedder) }

// Stats returns the current figures.
func (s *Shedder) Stats() Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.advance(time.Now())
	stats := Stats{Shed: s.shed, InFlight: s.inFlight}
	switch {
	case s.trial != nil:
		stats.Limit, stats.Waiting = s.trial.limit, s.queue.waiting
	case s.overload != nil:
		stats.Limit, stats.Waiting = s.overload.Limit(), s.queue.waiting
	}
	return stats
}

// Serve passes the request to next, or answers 503 and reports false. A request
// counts only until its response begins, so a long stream holds no place.
func (s *Shedder) Serve(w http.ResponseWriter, r *http.Request, client Client, next http.Handler) bool {
	t := s.admit(r.Context(), client)
	if t == nil {
		// Two values keep the refused from all coming back in the same second.
		answer.Overloaded(time.Second<<rand.N(2)).Reply(w, r)
		return false
	}
	watched := answer.Watch(w, func(status int) { s.finish(t, outcomeOf(r.Context(), status)) })
	defer watched.Finish()
	next.ServeHTTP(watched, r)
	return true
}

type outcome uint8

const (
	served    outcome = iota
	failed            // in a way that overload can cause
	abandoned         // by the client, so the upstream took at least that long
)

func outcomeOf(ctx context.Context, status int) outcome {
	switch {
	case ctx.Err() != nil:
		return abandoned
	case status == http.StatusInternalServerError || status >= http.StatusBadGateway && status <= http.StatusGatewayTimeout:
		return failed
	}
	return served
}

// A ticket is one request's way through the Shedder.
type ticket struct {
	arrived, started time.Time
	crowd            int

	verdict chan bool // whether it is admitted; nil if it came while all was calm
	account *account

	trial    *trial    // that admitted it, if any
	overload *overload // likewise
	permit   adaptivelimiter.Permit
	expiry   *time.Timer // of permit
}

// admit returns nil if the request is shed, or its client has left.
func (s *Shedder) admit(ctx context.Context, client Client) *ticket {
	t := new(ticket)
	s.mu.Lock()
	t.arrived = time.Now()
	if s.queue == nil {
		s.start(t, t.arrived)
		s.mu.Unlock()
		return t
	}
	t.verdict = make(chan bool, 1)
	s.queue.push(t, client)
	if s.advance(t.arrived); len(t.verdict) == 0 && s.trial == nil && s.overload.isCrowding(t.account) {
		s.refuse(t)
	}
	s.mu.Unlock()
	return s.await(ctx, t)
}

// await looks in now and then, since no arrival or completion may come to end a trial or a wait.
func (s *Shedder) await(ctx context.Context, t *ticket) *ticket {
	for {
		select {
		case admitted := <-t.verdict:
			if !admitted {
				return nil
			}
			return t
		case <-time.After(minPatience):
		case <-ctx.Done():
		}
		s.mu.Lock()
		now := time.Now()
		if s.advance(now); len(t.verdict) == 0 && (ctx.Err() != nil || s.trial == nil && s.overload.isExpired(t, now)) {
			s.refuse(t)
		}
		s.mu.Unlock()
	}
}

func (s *Shedder) refuse(t *ticket) {
	s.shed++
	s.queue.remove(t)
	t.verdict <- false
}

func (s *Shedder) start(t *ticket, now time.Time) {
	t.started, t.crowd = now, s.inFlight
	s.inFlight++
	if t.verdict != nil {
		t.verdict <- true
	}
}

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
	for s.queue.waiting > 0 && s.startNext(now) {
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

func (s *Shedder) returnPermit(t *ticket, result outcome) {
	t.expiry.Stop()
	switch result {
	case failed: // the limiter knows only latency, so to it a failure is a slow request
		s.holdPermit(t, t.overload.penalty())
		return
	case abandoned:
		t.permit.Drop()
	default:
		t.permit.Record()
	}
	t.permit = nil
}

func (s *Shedder) finish(t *ticket, result outcome) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	finished := sample{now.Sub(t.started), t.crowd, result}
	s.inFlight--
	if t.permit != nil {
		s.returnPermit(t, result)
	}
	if t.account != nil && s.queue != nil {
		s.queue.bill(t.account, finished.latency, now)
	}
	if t.trial != nil {
		t.trial.observe(now, finished)
	} else if s.trial == nil && t.overload == s.overload {
		if a, alarmed := s.watch.observe(now, finished, s.inFlight); alarmed {
			s.trial, s.queue = newTrial(now, a), cmp.Or(s.queue, newQueue(now))
		}
	}
	s.advance(now)
}
