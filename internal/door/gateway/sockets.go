package gateway

import (
	"errors"
	"sync/atomic"
)

var errNoSocket = errors.New("all the connections that upstreams may have are in use")

// sockets bounds the connections to all upstreams together. Requests need fewer than that, since each has
// a seat, so what must give way is idle connections. A nil *sockets bounds nothing.
type sockets struct {
	max       int64
	open      atomic.Int64
	closeIdle func()
}

// reserve counts a connection that is about to be made.
func (s *sockets) reserve() error {
	if s == nil || s.open.Add(1) <= s.max {
		return nil
	}
	s.closeIdle()
	if s.open.Load() > s.max {
		s.release()
		return errNoSocket
	}
	return nil
}

func (s *sockets) release() {
	if s != nil {
		s.open.Add(-1)
	}
}

// OpenSockets returns how many connections to upstreams there are.
func (g *Gateway) OpenSockets() int64 { return g.sockets.open.Load() }

func (g *Gateway) closeIdle() {
	for _, u := range g.upstreams.Load().byName {
		u.proxy.closeIdle()
		u.llmProxy.closeIdle()
	}
}
