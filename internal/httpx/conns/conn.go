package conns

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"

	"github.com/flyball/flyball/internal/fair"
)

// A Conn is a connection in a Table.
type Conn struct {
	net.Conn
	table *Table
	peer  fair.Holder // It is zero for a trusted proxy.
	index [2]int      // The Table's lock guards it.

	readDeadline, writeDeadline lazyDeadline
	lookout                     lookout
	writing                     sync.Mutex

	turnedAway bool // There was no room for it.

	since    atomic.Int64 // It is the Table's clock at the last request.
	used     atomic.Bool
	refused  atomic.Bool
	requests atomic.Int32
	seats    atomic.Int32

	carries protocol
	streams atomic.Int32 // It counts the HTTP/2 requests since the connection was last idle.
	arrived atomic.Int64 // It counts the bytes that have yet to make a request.
	header  claim        // It is for those bytes.
	claimed atomic.Bool  // That claim may be in use.

	uploads  atomic.Int32 // It counts the HTTP/2 requests that have no seat, and whose bodies may be large.
	unread   atomic.Int64 // It counts the bytes that came since there were none.
	buffered claim        // It is for those bytes.
}

type protocol uint8

const (
	requests protocol = iota + 1 // This is HTTP.
	calls                        // This is gRPC.
)

func (c *Conn) carry(p protocol) {
	c.carries = p
	c.header.cut = func() { _ = c.Close() }
	c.buffered.cut = c.header.cut
}

// Read claims memory for what has yet to make a request: a handshake, a header, or part of a call.
func (c *Conn) Read(p []byte) (int, error) {
	if len(p) == 1 && c.lookout.enabled.Load() {
		if err := c.lookout.wait(&c.readDeadline); err != nil {
			return 0, err
		}
	}
	if c.awaitsRequest() {
		c.claimHeader()
	}
	n, err := c.read(p)
	switch {
	case c.carries == calls:
		c.owe(int64(n))
	case c.awaitsRequest():
		c.gatherHeader(n)
	case c.uploads.Load() > 0:
		c.gatherUploads(n)
	}
	return n, err
}

func (c *Conn) awaitsRequest() bool { return c.carries == requests && c.requests.Load() == 0 }

// Of returns the Conn under conn, or nil.
func Of(conn net.Conn) *Conn {
	for {
		switch wrapper := conn.(type) {
		case *Conn:
			return wrapper
		case interface{ NetConn() net.Conn }:
			conn = wrapper.NetConn()
		default:
			return nil
		}
	}
}

// kind returns the reason that there would be to drop the connection, or Full if it is being served.
func (c *Conn) kind() Reason {
	switch {
	case c.seats.Load() > 0:
		return Full
	case c.requests.Load() > 0 || !c.used.Load():
		return Silent
	case c.refused.Load():
		return Refused
	}
	return Idle
}

// Touch notes that a request has come.
func (c *Conn) Touch() {
	c.since.Store(c.table.clock.Load())
	c.used.Store(true)
	c.refused.Store(false)
}

// MarkRefused makes the connection of a request's context one of the first to go, until its next request.
func MarkRefused(ctx context.Context) {
	if v, ok := ctx.Value(visitKey{}).(*Visit); ok {
		v.conn.refused.Store(true)
	}
}

// Close takes the connection out of its Table.
func (c *Conn) Close() error {
	err := c.Conn.Close()
	c.table.remove(c)
	c.table.pending.retire(&c.header)
	c.table.pending.retire(&c.buffered)
	return err
}

// CloseWrite lets a server or a WebSocket close its half.
func (c *Conn) CloseWrite() error {
	if half, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}
