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

// wake reports whether an idle connection is open and has nothing to read.
func (c *conn) wake() bool {
	_ = c.socket.SetReadDeadline(longAgo)
	return errors.Is(<-c.socket.heard, os.ErrDeadlineExceeded)
}
