package gateway

import (
	"context"
	"net"
	"strings"
	"sync/atomic"

	"github.com/flyball/flyball/internal/door/gateway/http1"
)

var dialer = net.Dialer{Timeout: http1.ConnectTimeout}

// A countedSocket is a connection to an upstream, which counts among sockets until it is closed.
type countedSocket struct {
	http1.Socket
	sockets *sockets
	closed  atomic.Bool
}

// dial connects to a host and port, or to the path of a Unix socket.
func (s *sockets) dial(ctx context.Context, addr string) (http1.Socket, error) {
	if err := s.reserve(); err != nil {
		return nil, err
	}
	network := "tcp"
	if strings.HasPrefix(addr, "/") {
		network = "unix"
	}
	conn, err := dialer.DialContext(ctx, network, addr)
	if err != nil {
		s.release()
		return nil, err
	}
	return &countedSocket{Socket: conn.(http1.Socket), sockets: s}, nil
}

func (c *countedSocket) Close() error {
	if c.closed.Swap(true) {
		return net.ErrClosed
	}
	defer c.sockets.release()
	return c.Socket.Close()
}
