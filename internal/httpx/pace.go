package httpx

import (
	"net/http"
	"time"
)

// A pace gives each write its own deadline, where http.Server's WriteTimeout would cut a long stream.
type pace struct {
	timeout     time.Duration // It is 0 for a response that is not paced.
	multiplexed bool          // In HTTP/2 a deadline is a timer, which fires even while nothing is being written.
	written     int
	body        *PacedBody
}

// minBuffer is below the size of the buffers in net/http, which sends nothing until they are full.
const minBuffer = 1 << 10

// ServePaced calls handler, and drops a client that stalls for longer than it may in sending a body or taking a write.
// It replaces r's Body. So r must be a copy of the server's request, at whose Body net/http goes on looking.
func ServePaced(w http.ResponseWriter, r *http.Request, bodyTimeout, writeTimeout time.Duration, handler func(*Writer, *http.Request)) {
	both := &struct {
		Writer
		extras
	}{}
	both.pace = pace{timeout: writeTimeout, multiplexed: r.ProtoMajor >= 2}
	both.Writer = Writer{ResponseWriter: w, pending: None, extras: &both.extras}
	if r.ContentLength != 0 {
		body := newPacedBody(w, r, bodyTimeout)
		defer body.detach()
		r.Body, both.pace.body = body, body
	}
	handler(&both.Writer, r)
	if both.taken {
		return
	}
	both.arm() // It covers what net/http writes once the handler has returned.
	body := both.pace.body
	if body != nil && !body.multiplexed && body.Ended() == nil && w.Header().Get("Connection") == "close" {
		body.abandon()
	}
}

// RequestBody returns the body that [ServePaced] gave the request, or nil if it has none.
func (w *Writer) RequestBody() *PacedBody { return w.extra().pace.body }

// reachesSocket counts a write of n bytes, and reports whether it may block.
func (p *pace) reachesSocket(n int) bool {
	p.written += n
	return p.written > minBuffer
}

func (w *Writer) arm() {
	if w.extras != nil && w.extras.pace.timeout > 0 {
		_ = http.NewResponseController(w.ResponseWriter).SetWriteDeadline(time.Now().Add(w.extras.pace.timeout))
	}
}

func (w *Writer) disarm() {
	if w.extras != nil && w.extras.pace.multiplexed {
		_ = http.NewResponseController(w.ResponseWriter).SetWriteDeadline(time.Time{})
	}
}
