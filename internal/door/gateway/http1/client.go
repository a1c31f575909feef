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
}

func (e *UnansweredError) Error() string { return e.Err.Error() }
func (e *UnansweredError) Unwrap() error { return e.Err }

// Do sends r and returns its final response, whose Body the caller must close. After a 101, that Body is a [Tunnel].
// Unless the error is an [*UnansweredError], the last attempt sent nothing.
// When ctx ends, so does the request, or its response's Body.
func (c *Client) Do(ctx context.Context, r *Request) (*http.Response, error) {
	first, err := r.opening()
	if err != nil {
		return nil, err
	}
	for ctx.Err() == nil {
		idle := c.idle.take()
		if idle == nil {
			break
		}
		t := newTrip(ctx, c, idle, r, first)
		if !idle.wake(t) { // What the upstream has sent meanwhile would be taken for this request's response.
			t.discard()
			continue
		}
		response, err := t.response()
		if !t.crossedClose || !r.isRepeatable() {
			return response, err
		}
		first, _ = r.opening() // It did not fail the first time.
		break
	}
	fresh, err := c.connect(ctx, r)
	if err != nil {
		first.giveBodyBack(r)
		return nil, err
	}
	t := newTrip(ctx, c, fresh, r, first)
	t.send()
	return t.response()
}

func (c *Client) connect(ctx context.Context, r *Request) (*conn, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	socket, err := c.Dial(ctx)
	if err != nil {
		return nil, err
	}
	fresh, err := newConn(ctx, socket, c.securityFor(r))
	if err != nil {
		_ = socket.Close()
	}
	return fresh, err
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
