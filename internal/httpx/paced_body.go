package httpx

import (
	"cmp"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"
)

// bodyStep is how much of a body must arrive within each Timeouts.Body, so that a trickle holds no upstream for ever.
const bodyStep = 1 << 10

// A PacedBody times only the waits for its client: time in a queue, or behind a slow upstream, does not count.
// The transport reads it on another goroutine, even after the handler has returned.
type PacedBody struct {
	io.ReadCloser
	timeout     time.Duration
	multiplexed bool
	waited      time.Duration // in this step
	arrived     int           // in this step

	reading sync.Mutex // It is held throughout a Read.

	mu     sync.Mutex
	client http.ResponseWriter // nil once its read deadline is no longer ours to set
	end    error
}

func newPacedBody(w http.ResponseWriter, r *http.Request, timeout time.Duration) *PacedBody {
	b := &PacedBody{ReadCloser: r.Body, timeout: timeout, multiplexed: r.ProtoMajor >= 2, client: w}
	if !b.multiplexed { // net/http drains a body that nobody reads.
		b.setDeadline(time.Now().Add(timeout))
	}
	return b
}

// IsGRPCCall is IsGRPC without gRPC-Web, which is plain HTTP to a proxy.
func IsGRPCCall(r *http.Request) bool {
	return r.ProtoMajor >= 2 && IsGRPC(r) && !strings.HasPrefix(r.Header.Get("Content-Type"), "application/grpc-web")
}

func (b *PacedBody) Read(p []byte) (int, error) {
	b.reading.Lock()
	defer b.reading.Unlock()
	// The transport reads once more after the end. By then net/http may have closed the
	// body, to start the response, and its error would make the transport cut that response.
	if end := b.Ended(); end != nil {
		return 0, end
	}
	start := time.Now()
	b.setDeadline(start.Add(b.timeout - b.waited))
	n, err := b.ReadCloser.Read(p)
	b.waited += time.Since(start)
	b.arrived += n
	if b.arrived >= bodyStep {
		b.arrived, b.waited = 0, 0
	}
	if b.multiplexed {
		b.setDeadline(time.Time{})
	}
	if err != nil {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.client, b.end = nil, err // from here an HTTP/1 server reads on, to notice a hang-up
	}
	return n, err
}

func (b *PacedBody) setDeadline(deadline time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.client != nil {
		_ = http.NewResponseController(b.client).SetReadDeadline(deadline)
	}
}

// Unpace lets the body fall silent from now on, and returns the timeout that it had. No Read may be under way.
func (b *PacedBody) Unpace() time.Duration {
	b.detach()
	return b.timeout
}

// detach must be called before the handler returns.
func (b *PacedBody) detach() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.client = nil
}

// abandon is detach for an HTTP/1 connection that will close. It interrupts any Read, because net/http
// would do so by clearing the deadline, and then wait for ever for the rest of the body.
func (b *PacedBody) abandon() {
	b.mu.Lock()
	client := b.client
	b.client, b.end = nil, cmp.Or(b.end, http.ErrBodyReadAfterClose)
	b.mu.Unlock()
	if client == nil {
		return
	}
	socket := http.NewResponseController(client)
	if socket.SetReadDeadline(time.Unix(1, 0)) != nil {
		return
	}
	b.reading.Lock()
	defer b.reading.Unlock()
	_ = socket.SetReadDeadline(time.Now().Add(b.timeout))
}

// Ended returns nil while the body is arriving, io.EOF if all of it has, and otherwise why it broke off.
func (b *PacedBody) Ended() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.end
}
