// Package shed keeps an overloaded upstream working, by refusing what it cannot take, fairly.
//
// Each plan has a lane, which bounds its requests in flight while higher plans are in use, and acts before any has ended.
// Past the lanes, the Shedder guards the upstream as a whole, from how requests end.
//
// A Shedder is in one of three states. Calm, it lets everything through and watches. When latency and
// concurrency climb together, or errors do, it holds a trial: it admits few requests, makes the rest wait,
// and refuses none. If that does not help, the upstream is slow or broken rather than overloaded, and all is
// calm again. If it does, the upstream is overloaded: failsafe-go's adaptive limiter tracks its capacity from the
// trial's estimate, free slots go to the highest plan's lightest client, a heavy client that keeps light ones
// waiting is held to a share of the slots, and who waits too long gets 503.
package shed

import (
	"context"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"

	"github.com/failsafe-go/failsafe-go/adaptivelimiter"

	"github.com/flyball/flyball/internal/httpx"
)

// A Client is who sent a request.
type Client struct {
	Key  string
	Rank int // of its plan: the lowest is shed first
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

	lanes []*lane
}

// New returns a calm Shedder.
func New() *Shedder { return new(Shedder) }

// Admit waits for the request's turn. It returns nil if the request is shed, or its client has left.
func (s *Shedder) Admit(ctx context.Context, client Client) *Permit {
	permit := &Permit{shedder: s}
	if !s.enterLane(ctx, permit, client) {
		return nil
	}
	if !s.takeSlot(ctx, permit, client) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.leaveLane(permit, abandoned, time.Now())
		return nil
	}
	return permit
}

// Refusal returns the 503 for a request that is shed. Two waits keep the refused from all coming back in the same second.
func Refusal() httpx.Refusal { return httpx.Overloaded(time.Second << rand.N(2)) }

// Finish gives the permit back once the response begins, so that a long stream holds none.
// ctx is the request's. Only the first call counts, and a nil Permit ignores all.
func (p *Permit) Finish(ctx context.Context, status int, header http.Header) {
	if p != nil && p.shedder != nil {
		p.shedder.finish(p, outcomeOf(ctx, status, header))
		p.shedder = nil
	}
}

// FinishAfter is Finish for a request that was given up while the upstream may work on. It keeps the
// permit until letGo returns, or hanging up would win a client more of the upstream. It does not block.
func (p *Permit) FinishAfter(ctx context.Context, status int, letGo func()) {
	if p == nil || p.shedder == nil || letGo == nil {
		p.Finish(ctx, status, nil)
		return
	}
	shedder, result := p.shedder, outcomeOf(ctx, status, nil)
	p.shedder = nil
	go func() {
		letGo()
		shedder.finish(p, result)
	}()
}

type outcome uint8

const (
	served    outcome = iota
	failed            // in a way that overload can cause
	abandoned         // by the client, so the upstream took at least that long
)

func outcomeOf(ctx context.Context, status int, h http.Header) outcome {
	switch {
	case ctx.Err() != nil:
		return abandoned
	case status == http.StatusInternalServerError || status >= http.StatusBadGateway && status <= http.StatusGatewayTimeout:
		return failed
	}
	switch h.Get("Grpc-Status") { // of a call that failed at once, under status 200
	case "4", "14": // DEADLINE_EXCEEDED, UNAVAILABLE
		return failed
	}
	return served
}

// A Permit is one request's way through the Shedder.
type Permit struct {
	shedder          *Shedder // It is nil once the permit is given back.
	arrived, started time.Time
	crowd            int

	lane         *lane
	entered      time.Time
	turn, turnOf *Permit // A request waits in its lane's queue as a Permit of its own.

	verdict chan bool // whether it is admitted; nil if it came while all was calm
	queue   *queue    // that it went through; nil once it is billed
	account *account
	deposit time.Duration

	trial    *trial                 // that admitted it, if any
	overload *overload              // likewise
	permit   adaptivelimiter.Permit // nil for a slot above the limiter's limit
	expiry   *time.Timer            // of its slot
}

// takeSlot reports false if the request is shed, or its client has left.
func (s *Shedder) takeSlot(ctx context.Context, t *Permit, client Client) bool {
	s.mu.Lock()
	t.arrived = time.Now()
	if s.queue == nil {
		s.start(t, t.arrived)
		s.mu.Unlock()
		return true
	}
	t.verdict = make(chan bool, 1)
	s.queue.push(t, client)
	s.advance(t.arrived)
	if len(t.verdict) == 0 && s.trial == nil && s.overload.isCrowding(t.account) {
		s.refuse(t)
	}
	s.mu.Unlock()
	return s.await(ctx, t)
}

// await looks in now and then, since no arrival or completion may come to end a trial or a wait.
func (s *Shedder) await(ctx context.Context, t *Permit) bool {
	for {
		select {
		case admitted := <-t.verdict:
			return admitted
		case <-time.After(minPatience):
		case <-ctx.Done():
		}
		s.mu.Lock()
		now := time.Now()
		s.advance(now)
		if len(t.verdict) == 0 && (ctx.Err() != nil || s.trial == nil && s.overload.isExpired(t, now)) {
			s.refuse(t)
		}
		s.mu.Unlock()
	}
}

func (s *Shedder) refuse(t *Permit) {
	s.shed++
	t.queue.remove(t)
	t.verdict <- false
}

func (s *Shedder) start(t *Permit, now time.Time) {
	t.started, t.crowd = now, s.inFlight
	s.inFlight++
	if t.verdict != nil {
		t.verdict <- true
	}
}
