package httplimit

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/internal/engine/core"
	"github.com/flyball/flyball/internal/httpx"
)

// A Transport is an http.RoundTripper that stays within a server's rate limit. It paces requests by the rate
// limit headers of any dialect, OpenAI's and Anthropic's too, and after a 429 or 503 it holds them all until
// Retry-After has passed. During a wait of over two minutes, one request a minute asks whether it still holds.
//
// It repeats a request that got 429 or 503 only if that is safe: the method is idempotent or there is an
// Idempotency-Key, and the body can be sent again. The server's X-Should-Retry, true or false, overrides the status
// and the method. Past a first 10, retries are at most a tenth of requests.
//
// The zero Transport is ready to use. Share one between goroutines, and do not change or copy it once in use.
type Transport struct {
	// Base sends the requests. The default is http.DefaultTransport.
	Base http.RoundTripper

	// Key names the server's allowance that a request spends. By default
	// that is one for each host and value of Authorization, X-API-Key, API-Key and X-Goog-API-Key.
	Key func(*http.Request) string

	// MaxRetries is the most times that one request is repeated. The default is 3, and -1 means none.
	MaxRetries int

	// MaxWait is the longest pause that a request sits out; the default is 2 minutes. If a longer one is due, or
	// one past its deadline, a request fails at once with [flyball.ErrDeadlineTooNear], and a retry is not made.
	MaxWait time.Duration

	// Limiter joins this Transport to all others on the same store: a 429 that one of them gets pauses them all.
	// On Redis that is a whole fleet, at the price of one call to the store for each attempt.
	Limiter *flyball.Limiter

	// Charges makes each attempt also wait for limits of your own in Limiter, so that all keep to one budget.
	Charges func(*http.Request) []flyball.Charge

	mu     sync.Mutex
	pacers map[allowance]*pacer
	swept  time.Time
}

// RoundTrip implements http.RoundTripper.
func (t *Transport) RoundTrip(r *http.Request) (*http.Response, error) {
	if t.Charges != nil && t.Limiter == nil {
		return nil, unsent(r, errors.New("a Transport with Charges needs a Limiter"))
	}
	p := t.enter(t.allowanceOf(r))
	defer t.leave(p)
	for attempt := 0; ; {
		sent, err := t.send(r, p, attempt)
		if err != nil || !t.mayRetry(r, sent) {
			return sent.response, err
		}
		if !sent.probe { // A probe was our own idea, and does not use up the request's retries.
			attempt++
			if attempt > cmp.Or(t.MaxRetries, 3) || !p.spendRetry() {
				return sent.response, nil
			}
		}
		if hasBody(r) {
			r = r.WithContext(r.Context())
			if r.Body, err = r.GetBody(); err != nil {
				return sent.response, nil
			}
		}
		if body := sent.response.Body; body != nil {
			_, _ = io.CopyN(io.Discard, body, 4<<10) // so that the connection is used again
			body.Close()
		}
	}
}

// An outcome is how one attempt ended.
type outcome struct {
	response *http.Response
	pause    time.Duration // It is 0 unless the server has asked for one.
	probe    bool
}

func (t *Transport) mayRetry(r *http.Request, sent outcome) bool {
	if sent.pause == 0 || sent.pause > t.patience(r.Context()) || t.MaxRetries < 0 || hasBody(r) && r.GetBody == nil {
		return false
	}
	if retry, stated := httpx.ReadShouldRetry(sent.response.Header); stated {
		return retry
	}
	return isIdempotent(r)
}

// send makes one attempt.
func (t *Transport) send(r *http.Request, p *pacer, attempt int) (sent outcome, err error) {
	ctx, others := r.Context(), fleet{t.Limiter, p.allowance}
	turn, d, err := t.await(r, p, others)
	if err != nil {
		return sent, unsent(r, err)
	}
	sent.probe = turn.probe
	defer func() {
		sent.pause = p.finish(turn, sent.response, attempt)
		others.tell(ctx, sent)
	}()
	sent.response, err = t.base().RoundTrip(r)
	if d.HoldsSlots() {
		releaseOnClose(sent.response, func() { _ = t.Limiter.Release(ctx, d) })
	}
	return sent, err
}

// await blocks until the server, the limits of our own and the fleet let r go. The caller must finish the turn.
func (t *Transport) await(r *http.Request, p *pacer, others fleet) (turn, flyball.Decision, error) {
	ctx := r.Context()
	for {
		taken, err := p.wait(ctx, t.patience)
		if err != nil {
			return turn{}, flyball.Decision{}, err
		}
		charges, d, err := t.charge(r)
		if err != nil {
			p.abandon()
			return turn{}, d, err
		}
		pause, probe := others.ask(ctx) // This comes last, since the wait for the charges can be long.
		if pause == 0 {
			taken.probe = taken.probe || probe
			return taken, d, nil
		}
		_ = t.Limiter.Cancel(ctx, d, charges...) // What is not given back only slows us down.
		p.join(pause)
		p.abandon()
	}
}

func (t *Transport) charge(r *http.Request) ([]flyball.Charge, flyball.Decision, error) {
	if t.Charges == nil {
		return nil, flyball.Decision{}, nil
	}
	ctx, cancel := context.WithTimeout(r.Context(), t.patience(r.Context()))
	defer cancel()
	charges := t.Charges(r)
	d, err := t.Limiter.Wait(ctx, charges...)
	return charges, d, err
}

func (t *Transport) patience(ctx context.Context) time.Duration {
	return min(cmp.Or(t.MaxWait, 2*time.Minute), core.Patience(ctx))
}

func (t *Transport) base() http.RoundTripper {
	if t.Base == nil {
		return http.DefaultTransport
	}
	return t.Base
}

// CloseIdleConnections passes the call of http.Client's on to Base.
func (t *Transport) CloseIdleConnections() {
	(&http.Client{Transport: t.base()}).CloseIdleConnections()
}

// An allowance names what a request spends at the server. It is a hash, so that no credential is kept.
type allowance [sha256.Size]byte

func (t *Transport) allowanceOf(r *http.Request) allowance {
	name := make([]byte, 0, 512)
	if t.Key != nil {
		return sha256.Sum256(append(name, t.Key(r)...))
	}
	name = append(name, r.URL.Host...)
	for _, header := range [...]string{"Authorization", "X-Api-Key", "Api-Key", "X-Goog-Api-Key"} {
		name = append(append(name, 0), r.Header.Get(header)...)
	}
	return sha256.Sum256(name)
}

// pacerLife is how long a pacer that nobody uses, and that holds nobody back, is kept.
const pacerLife = 5 * time.Minute

// enter returns the pacer of an allowance.
func (t *Transport) enter(id allowance) *pacer {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.pacers == nil {
		t.pacers = map[allowance]*pacer{}
	}
	if now := time.Now(); now.Sub(t.swept) > pacerLife {
		t.swept = now
		for other, p := range t.pacers {
			if p.users == 0 && p.isStale(now.Add(-pacerLife)) {
				delete(t.pacers, other)
			}
		}
	}
	p := t.pacers[id]
	if p == nil {
		p = newPacer(id)
		t.pacers[id] = p
	}
	p.users++
	return p
}

func (t *Transport) leave(p *pacer) {
	t.mu.Lock()
	defer t.mu.Unlock()
	p.users--
}

func hasBody(r *http.Request) bool { return r.Body != nil && r.Body != http.NoBody }

func isIdempotent(r *http.Request) bool {
	switch r.Method {
	case "", http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace, http.MethodPut, http.MethodDelete:
		return true
	}
	return r.Header.Get("Idempotency-Key") != "" || r.Header.Get("X-Idempotency-Key") != ""
}

// unsent closes r's body, as a RoundTripper must even when it fails.
func unsent(r *http.Request, err error) error {
	if r.Body != nil {
		r.Body.Close()
	}
	return fmt.Errorf("httplimit: %w", err)
}

func releaseOnClose(response *http.Response, release func()) {
	if response == nil || response.Body == nil {
		release()
		return
	}
	body := releasingBody{response.Body, release}
	if upgraded, ok := response.Body.(io.Writer); ok {
		response.Body = struct {
			releasingBody
			io.Writer
		}{body, upgraded}
	} else {
		response.Body = body
	}
}

type releasingBody struct {
	io.ReadCloser
	release func()
}

func (b releasingBody) Close() error {
	defer b.release()
	return b.ReadCloser.Close()
}
