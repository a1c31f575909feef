//go:build !unix

package http1

import (
	"errors"
	"os"
	"time"
)

// A probedSocket cannot be read without waiting, so a goroutine waits on it while it is idle.
type probedSocket struct {
	Socket
	heard chan error
}

func newProbedSocket(socket Socket) (*probedSocket, error) {
	return &probedSocket{socket, make(chan error, 1)}, nil
}

// rest is called when the connection becomes idle.
func (c *conn) rest() {
	_ = c.socket.SetDeadline(time.Time{})
	go func() {
		_, err := c.reader.Peek(1)
		c.socket.heard <- err
	}()
}

// wake sends t's request if the idle connection is open and has nothing to read, and reports whether it did.
func (c *conn) wake(t *trip) (sent bool) {
	t.awaitResponseUntil(longAgo)
	if !errors.Is(<-c.socket.heard, os.ErrDeadlineExceeded) {
		return false
	}
	t.awaitResponseUntil(t.deadline())
	t.send()
	return true
}
