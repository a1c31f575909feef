package conns

import (
	"errors"
	"os"
	"sync"
	"time"
)

// A lazyDeadline is the deadline of one direction of a socket. net/http moves those about ten times a request, and each
// move is work for the runtime's timers. This one tells the socket only when a call could otherwise wait for too long.
// So the socket's own deadline may come too early, and the call is then made again.
type lazyDeadline struct {
	mu            sync.Mutex
	wanted, armed time.Time
	calls         int // So many are under way.
	arm           func(time.Time) error
}

// precedes takes the zero Time for never.
func precedes(a, b time.Time) bool { return !a.IsZero() && (b.IsZero() || a.Before(b)) }

func (d *lazyDeadline) set(deadline time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.wanted = deadline
	if d.calls > 0 {
		d.tighten()
	}
}

func (d *lazyDeadline) tighten() {
	if precedes(d.wanted, d.armed) {
		d.rearm()
	}
}

func (d *lazyDeadline) rearm() {
	d.armed = d.wanted
	_ = d.arm(d.armed) // If the socket is closed, the call will say so.
}

func (d *lazyDeadline) get() time.Time {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.wanted
}

func (d *lazyDeadline) beginCall() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.calls++
	d.tighten()
}

// endCall reports whether the call that returned err timed out too early.
func (d *lazyDeadline) endCall(err error) (again bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.calls--
	if err == nil || !errors.Is(err, os.ErrDeadlineExceeded) {
		return false
	}
	again = precedes(time.Now(), d.wanted)
	d.armed = time.Time{} // One that has passed would fail the next call too.
	_ = d.arm(d.armed)
	if d.calls > 0 {
		d.tighten()
	}
	return again
}

// SetDeadline implements net.Conn.
func (c *Conn) SetDeadline(deadline time.Time) error {
	c.writeDeadline.set(deadline)
	return c.SetReadDeadline(deadline)
}

// SetReadDeadline implements net.Conn.
func (c *Conn) SetReadDeadline(deadline time.Time) error {
	c.readDeadline.set(deadline)
	c.lookout.nudge()
	return nil
}

// SetWriteDeadline implements net.Conn.
func (c *Conn) SetWriteDeadline(deadline time.Time) error {
	c.writeDeadline.set(deadline)
	return nil
}

func (c *Conn) read(p []byte) (int, error) {
	for {
		c.readDeadline.beginCall()
		n, err := c.Conn.Read(p)
		if !c.readDeadline.endCall(err) {
			return n, err
		}
	}
}

func (c *Conn) Write(p []byte) (written int, err error) {
	c.writing.Lock() // Another write must not come between the parts of this one.
	defer c.writing.Unlock()
	for {
		c.writeDeadline.beginCall()
		n, err := c.Conn.Write(p[written:])
		written += n
		if !c.writeDeadline.endCall(err) {
			return written, err
		}
	}
}
