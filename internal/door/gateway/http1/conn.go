package http1

import (
	"bufio"
	"context"
	"crypto/tls"
	"io"
	"net"
)

// A conn is a connection to an upstream.
type conn struct {
	socket *probedSocket
	stream net.Conn         // It is the socket, or TLS on top of it.
	unread io.LimitedReader // It bounds a header.
	reader *bufio.Reader
	stale  bool // It has been idle for a while.
}

func newConn(ctx context.Context, socket Socket, security *tls.Config) (*conn, error) {
	probed, err := newProbedSocket(socket)
	if err != nil {
		return nil, err
	}
	c := &conn{socket: probed, stream: probed}
	if security != nil {
		c.stream, err = shakeHands(ctx, probed, security)
		if err != nil {
			return nil, err
		}
	}
	c.unread.R = c.stream
	c.reader = bufio.NewReader(&c.unread)
	return c, nil
}

func shakeHands(ctx context.Context, socket net.Conn, security *tls.Config) (*tls.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, ConnectTimeout)
	defer cancel()
	secure := tls.Client(socket, security)
	if err := secure.HandshakeContext(ctx); err != nil {
		return nil, err
	}
	if secure.ConnectionState().NegotiatedProtocol == "h2" {
		_ = secure.Close()
		return nil, ErrHTTP2
	}
	return secure, nil
}

// closeWrite tells the upstream that nothing more will come.
func (c *conn) closeWrite() error {
	if secure, ok := c.stream.(*tls.Conn); ok {
		_ = secure.CloseWrite()
	}
	return c.socket.CloseWrite()
}

// close is for a connection at rest.
func (c *conn) close() { _ = c.stream.Close() }

// cut spares TLS its goodbye, which would wait for an upstream that has stopped reading.
func (c *conn) cut() { _ = c.socket.Close() }
