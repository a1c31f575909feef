// Package http1 carries requests to one HTTP/1.1 upstream, on their callers' goroutines. http.Transport hands each
// request to two other goroutines, and cannot tell when an upstream has let go of one that was given up on.
// Responses are parsed by net/http.
package http1

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"syscall"
	"time"
)

// A Socket is a TCP connection or that of a Unix socket.
type Socket interface {
	net.Conn
	syscall.Conn
	CloseWrite() error
}

// A Client keeps the connections to one upstream. Set its fields before the first request.
type Client struct {
	Dial func(context.Context) (Socket, error)
	TLS  *tls.Config // It is nil for plain HTTP, and otherwise names the server.

	// Timeout bounds the wait for the upstream to take each piece of a request, and then to start its response. 0 means none.
	Timeout time.Duration

	Stray func() // It is told when the upstream sends bytes that no request asked for.

	idle idleConns
}

// These hold for every way to an upstream.
const (
	ConnectTimeout  = 10 * time.Second
	ContinueTimeout = time.Second // After so long without a 100 Continue, a body is sent all the same.
	IdleTimeout     = time.Minute

	// MaxIdleConns is high enough that a busy gateway reuses its connections, and does not run out of ports.
	MaxIdleConns = 4096

	// MaxHeaderBytes bounds a response's header, together with any interim responses before it.
	MaxHeaderBytes = 1 << 20
)

// ErrHTTP2 says that the upstream chose HTTP/2 in the TLS handshake. The request's Body still gives all its bytes.
var ErrHTTP2 = errors.New("the upstream speaks HTTP/2")

// An UnansweredError is that of a request which may have reached the upstream.
type UnansweredError struct {
	Err error

	// LetGo is closed once the upstream has answered or closed, or has had another Timeout to do so.
	// It is nil unless we gave up on a request that asked for a Vigil.
	LetGo <-chan struct{}

	crossedClose bool // The connection ended before a byte of the response came.
}

func (e *UnansweredError) Error() string { return e.Err.Error() }
func (e *UnansweredError) Unwrap() error { return e.Err }

// Do sends r and returns its final response, whose Body the caller must close. After a 101, that Body is a [Tunnel].
// Unless the error is an [*UnansweredError], nothing was sent. When ctx ends, so does the request, or its response's Body.
func (c *Client) Do(ctx context.Context, r *Request) (*http.Response, error) {
	response, reused, err := c.try(ctx, r, true)
	if !reused || err == nil {
		return response, err
	}
	// An upstream may close an idle connection just as it is used again.
	if unanswered, ok := errors.AsType[*UnansweredError](err); ok && unanswered.crossedClose && r.isRepeatable() {
		response, _, err = c.try(ctx, r, false)
	}
	return response, err
}

func (c *Client) try(ctx context.Context, r *Request, mayReuse bool) (response *http.Response, reused bool, err error) {
	first, err := r.opening()
	if err != nil {
		return nil, false, err
	}
	conn, reused, err := c.connect(ctx, r, mayReuse)
	if err != nil {
		first.giveBodyBack(r)
		return nil, false, err
	}
	response, err = newTrip(ctx, c, conn).run(r, first)
	return response, reused, err
}

func (c *Client) connect(ctx context.Context, r *Request, mayReuse bool) (_ *conn, reused bool, err error) {
	if err := ctx.Err(); err != nil {
		return nil, false, err
	}
	if mayReuse {
		if idle := c.takeIdle(); idle != nil {
			return idle, true, nil
		}
	}
	socket, err := c.Dial(ctx)
	if err != nil {
		return nil, false, err
	}
	fresh, err := newConn(ctx, socket, c.securityFor(r))
	if err != nil {
		_ = socket.Close()
	}
	return fresh, false, err
}

// takeIdle returns nil if there is none. It passes over a connection on which the upstream has hung up
// or sent more, since that would be taken for the next client's response.
func (c *Client) takeIdle() *conn {
	for {
		idle := c.idle.take()
		if idle == nil || idle.wake() {
			return idle
		}
		if idle.reader.Buffered() > 0 {
			c.Stray()
		}
		idle.close()
	}
}

func (c *Client) securityFor(r *Request) *tls.Config {
	if c.TLS == nil {
		return nil
	}
	security := c.TLS.Clone()
	security.NextProtos = []string{"h2", "http/1.1"}
	if r.has("Upgrade") {
		security.NextProtos = nil
	}
	return security
}

// CloseIdle closes the connections that carry no request.
func (c *Client) CloseIdle() { c.idle.drop() }

// Close is CloseIdle, and keeps no connection from now on. It disturbs no request.
func (c *Client) Close() { c.idle.close() }
