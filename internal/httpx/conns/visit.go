package conns

import (
	"context"
	"net/http"
	"sync"
	"time"
)

// These estimate the memory that net/http takes, in bytes.
const (
	freeHeader      = 1 << 10 // So much of a header counts as part of its connection.
	oneRead         = 4 << 10 // This is the size of its buffer.
	headerGrowth    = 16      // A header of tiny fields takes so many times its size.
	maxHeaderWeight = 1 << 20
	fieldWeight     = 80
	streamWeight    = 16 << 10
)

type visitKey struct{}

// A Visit is one HTTP request on a Conn.
type Visit struct {
	context.Context
	conn    *Conn
	request *http.Request
	weight  int64 // It is 0 for a request that counts as part of its connection.
	claim   claim

	uploading bool // It is among its connection's uploads.

	mu     sync.Mutex
	writer http.ResponseWriter // It is nil once the handler has returned.
}

// Value makes the Visit its request's context.
func (v *Visit) Value(key any) any {
	if key == (visitKey{}) {
		return v
	}
	return v.Context.Value(key)
}

// CarryHTTP says that the connection is for an HTTP server, which will call Begin and Rest. Call it before the first Read.
func (c *Conn) CarryHTTP() { c.carry(requests) }

// gatherHeader leaves a small claim to the next Read. So a request that comes in one read takes no lock.
func (c *Conn) gatherHeader(n int) {
	if c.arrived.Add(int64(n)) > oneRead {
		c.claimHeader()
	}
}

func (c *Conn) claimHeader() {
	if arrived := c.arrived.Load(); arrived > freeHeader {
		c.table.claim(&c.header, min(arrived*headerGrowth, maxHeaderWeight))
		c.claimed.Store(true)
	}
}

// Rest notes that the connection has no request left.
func (c *Conn) Rest() {
	c.streams.Store(0)
	c.forgetUploads()
	c.forgetHeader()
}

// forgetHeader reports whether more had come than is free.
func (c *Conn) forgetHeader() bool {
	long := c.arrived.Swap(0) > freeHeader
	if c.claimed.Load() && c.claimed.Swap(false) {
		c.table.claim(&c.header, 0)
	}
	return long
}

// Begin notes a request. Serve it with the Visit as its context, and call End before the handler returns.
func (c *Conn) Begin(w http.ResponseWriter, r *http.Request) *Visit {
	c.Touch()
	c.requests.Add(1)
	v := &Visit{Context: r.Context(), conn: c, request: r, writer: w}
	c.lookout.enabled.Store(r.ProtoMajor == 1)
	longHeader := c.forgetHeader()
	if r.ProtoMajor >= 2 {
		c.streams.Add(1)
		v.weight = streamWeight + weightOfHeader(r)
		v.beginUpload()
	} else if longHeader {
		if weight := weightOfHeader(r); weight > freeHeader*headerGrowth {
			v.weight = weight
		}
	}
	if v.weight > 0 {
		v.claim.cut = v.cut
		c.table.claim(&v.claim, v.weight)
	}
	return v
}

func weightOfHeader(r *http.Request) int64 {
	weight := len(r.RequestURI)
	for name, values := range r.Header {
		for _, value := range values {
			weight += len(name) + len(value) + fieldWeight
		}
	}
	return int64(weight)
}

// cut spares the other streams of an HTTP/2 connection, which may be a proxy's, unless the client has stopped reading.
func (v *Visit) cut() {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.writer == nil || v.request.ProtoMajor < 2 {
		_ = v.conn.Close()
		return
	}
	stream, past := http.NewResponseController(v.writer), time.Unix(1, 0)
	_ = stream.SetReadDeadline(past)
	_ = stream.SetWriteDeadline(past)
}

// End notes that the handler is about to return.
func (v *Visit) End() {
	v.conn.requests.Add(-1)
	v.endUpload()
	if v.weight == 0 {
		return
	}
	v.mu.Lock()
	writer := v.writer
	v.writer = nil
	v.mu.Unlock()
	table := v.conn.table
	notifier, ok := writer.(interface{ CloseNotify() <-chan bool })
	if !ok || v.conn.streams.Load() <= 1 {
		table.pending.retire(&v.claim)
		return
	}
	// A stream lives on until its client takes the end of the response. Only CloseNotify shows when that is.
	closed := notifier.CloseNotify()
	table.claim(&v.claim, v.weight+streamWeight)
	go func() {
		<-closed
		table.pending.retire(&v.claim)
	}()
}
