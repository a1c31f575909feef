//go:build unix

package http1

import (
	"errors"
	"io"
	"syscall"
)

// A probedSocket can be read without waiting, also from under TLS.
type probedSocket struct {
	Socket
	raw     syscall.RawConn
	probing bool

	// A probe's arguments and results are kept here, so that it allocates nothing.
	readNow func(fd uintptr)
	into    []byte
	n       int
	err     error
}

func newProbedSocket(socket Socket) (*probedSocket, error) {
	raw, err := socket.SyscallConn()
	s := &probedSocket{Socket: socket, raw: raw}
	s.readNow = func(fd uintptr) { s.n, s.err = syscall.Read(int(fd), s.into) }
	return s, err
}

func (s *probedSocket) Read(p []byte) (int, error) {
	if !s.probing {
		return s.Socket.Read(p)
	}
	s.into = p
	if err := s.raw.Control(s.readNow); err != nil {
		return 0, err
	}
	if s.n == 0 {
		return 0, io.EOF
	}
	return max(s.n, 0), s.err // TLS takes EAGAIN for a passing error.
}

// rest is called when the connection becomes idle.
func (*conn) rest() {}

// wake sends t's request if the idle connection is open and has nothing to read, and reports whether it did.
// It does so inside a read of the socket, which can then wait for the response without first trying in vain.
func (c *conn) wake(t *trip) (sent bool) {
	_ = c.socket.raw.Read(func(uintptr) (done bool) {
		if sent || !c.isSilent() {
			return true
		}
		sent = true
		return !t.send()
	})
	return sent
}

func (c *conn) isSilent() bool {
	c.socket.probing = true
	_, err := c.reader.Peek(1)
	c.socket.probing = false
	return errors.Is(err, syscall.EAGAIN)
}
