package http1

import (
	"slices"
	"sync"
	"time"
)

// idleConns holds a Client's connections between requests, the latest last.
type idleConns struct {
	mu     sync.Mutex
	conns  []*conn
	reaper *time.Timer // It is nil unless it is due.
	closed bool
}

// take returns nil if there is none.
func (p *idleConns) take() *conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	last := len(p.conns) - 1
	if last < 0 {
		return nil
	}
	latest := p.conns[last]
	p.conns[last], p.conns = nil, p.conns[:last]
	return latest
}

// put reports whether it kept conn.
func (p *idleConns) put(conn *conn) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed || len(p.conns) >= MaxIdleConns {
		return false
	}
	conn.stale = false
	conn.rest()
	p.conns = append(p.conns, conn)
	if p.reaper == nil {
		p.reaper = time.AfterFunc(IdleTimeout/2, p.reap)
	}
	return true
}

// reap closes the connections that it also found the time before.
func (p *idleConns) reap() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.conns = slices.DeleteFunc(p.conns, func(conn *conn) bool {
		if conn.stale || p.closed {
			conn.close()
			return true
		}
		conn.stale = true
		return false
	})
	p.reaper = nil
	if len(p.conns) > 0 {
		p.reaper = time.AfterFunc(IdleTimeout/2, p.reap)
	}
}

// drop closes all connections.
func (p *idleConns) drop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, conn := range p.conns {
		conn.close()
	}
	p.conns = nil
}

// close drops all connections, and keeps none from now on.
func (p *idleConns) close() {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	p.reap()
}
