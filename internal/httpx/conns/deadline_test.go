package conns

import (
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"golang.org/x/net/nettest"
)

// brief is a time that a test waits out.
const brief = 20 * time.Millisecond

// connected returns both ends of a connection through a Table.
func connected() (server *Conn, client net.Conn, stop func(), err error) {
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, nil, nil, err
	}
	defer socket.Close()
	client, err = net.Dial("tcp", socket.Addr().String())
	if err != nil {
		return nil, nil, nil, err
	}
	accepted, err := newTable(80).Listen(socket).Accept()
	if err != nil {
		return nil, nil, nil, err
	}
	return Of(accepted), client, func() { _ = errors.Join(accepted.Close(), client.Close()) }, nil
}

func mustConnect(t *testing.T) (*Conn, net.Conn) {
	server, client, stop, err := connected()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(stop)
	return server, client
}

func TestAConnKeepsTheContractOfNetConn(t *testing.T) {
	nettest.TestConn(t, func() (net.Conn, net.Conn, func(), error) { return connected() })
}

func TestADeadlineThatWasLiftedEndsNoCall(t *testing.T) {
	server, client := mustConnect(t)
	server.readDeadline.wanted = time.Now().Add(brief)
	server.writeDeadline.wanted = server.readDeadline.wanted
	server.readDeadline.rearm()
	server.writeDeadline.rearm()
	_ = server.SetDeadline(time.Now().Add(time.Hour))

	const size = 32 << 20 // No socket holds so much.
	go func() {
		time.Sleep(3 * brief)
		_, _ = io.CopyN(io.Discard, client, size)
		_, _ = client.Write([]byte("ok"))
	}()
	read := make(chan error)
	go func() {
		_, err := io.ReadFull(server, make([]byte, 2))
		read <- err
	}()
	if n, err := server.Write(make([]byte, size)); n != size || err != nil {
		t.Errorf("wrote %d bytes: %v", n, err)
	}
	if err := <-read; err != nil {
		t.Error(err)
	}
}

func TestTheWatchForAHangUpEndsAsAReadWould(t *testing.T) {
	server, client := mustConnect(t)
	server.CarryHTTP()
	server.visit()
	watch := func() <-chan error {
		_ = server.SetReadDeadline(time.Time{})
		ended := make(chan error, 1)
		go func() {
			_, err := server.Read(make([]byte, 1))
			ended <- err
		}()
		return ended
	}
	for _, after := range []time.Duration{0, lookoutDelay / 2, lookoutDelay, brief} {
		ended := watch()
		time.Sleep(after)
		_ = server.SetReadDeadline(time.Unix(1, 0))
		if err := <-ended; !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("interrupted after %v: got %v", after, err)
		}
	}
	ended := watch()
	_ = client.Close()
	if err := <-ended; !errors.Is(err, io.EOF) {
		t.Errorf("after a hang-up: got %v", err)
	}
}
