package conns

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"testing"

	"github.com/flyball/flyball/internal/fair"
	"github.com/flyball/flyball/internal/sparselog"
)

const proxy = "10.0.0.1"

type socket struct {
	net.Conn
	peer   netip.Addr
	closed bool
}

func (s *socket) RemoteAddr() net.Addr       { return net.TCPAddrFromAddrPort(netip.AddrPortFrom(s.peer, 1)) }
func (s *socket) Read(p []byte) (int, error) { return len(p), nil }
func (s *socket) Close() error {
	s.closed = true
	return nil
}

func newTable(size int) *Table {
	return NewTable(size, func(peer netip.Addr) bool { return peer.String() == proxy }, sparselog.New(slog.New(slog.DiscardHandler)))
}

func (t *Table) open(peer string) *Conn {
	conn := t.admit(&socket{peer: netip.MustParseAddr(peer)})
	conn.CarryHTTP()
	return conn
}

func (c *Conn) isClosed() bool { return c.Conn.(*socket).closed }

func (c *Conn) visit() *Visit {
	return c.Begin(httptest.NewRecorder(), httptest.NewRequestWithContext(context.Background(), "GET", "/", nil))
}

func (c *Conn) answer(refused bool) *Conn {
	v := c.visit()
	if refused {
		MarkRefused(v)
	}
	v.End()
	return c
}

func (c *Conn) sit(holder fair.Holder) bool { return new(Seat).Take(c.visit(), holder) }

func address(i int) string { return fmt.Sprintf("192.0.%d.%d", i/250, i%250) }

func TestAFloodDisplacesItself(t *testing.T) {
	for name, flood := range map[string]func(*Table, int){
		"refused, behind the same proxy": func(table *Table, _ int) { table.open(proxy).answer(true) },
		"silent, behind the same proxy":  func(table *Table, _ int) { table.open(proxy) },
		"silent, from many addresses":    func(table *Table, i int) { table.open(address(i)) },
		"served, from one address":       func(table *Table, _ int) { table.open("192.0.2.1").answer(false) },
		"served, from one network":       func(table *Table, i int) { table.open(fmt.Sprintf("2001:db8:1:%x::1", i)).answer(false) },
	} {
		table := newTable(400)
		var bystanders []*Conn
		for range 10 {
			bystanders = append(bystanders, table.open(proxy).answer(false), table.open(proxy))
			bystanders[len(bystanders)-1].sit(fair.Client("acme"))
		}
		for i := range 5000 {
			flood(table, i)
		}
		for _, conn := range bystanders {
			if conn.isClosed() {
				t.Errorf("%s: a bystander was dropped", name)
			}
		}
		if open := table.Stats().Open; open != 400 && open != 220 {
			t.Errorf("%s: %d are open", name, open)
		}
	}
}

func TestSeatsLeaveRoomForNewcomersAndKnownClients(t *testing.T) {
	table := newTable(80)
	seated := func(holder func(int) fair.Holder) (n int) {
		for i := range 200 {
			if table.open(proxy).sit(holder(i)) {
				n++
			}
		}
		return n
	}
	one := seated(func(int) fair.Holder { return fair.Stranger("192.0.2.1") })
	many := seated(func(i int) fair.Holder { return fair.Stranger(address(i)) })
	known := seated(func(i int) fair.Holder { return fair.Client(fmt.Sprint(i)) })
	if one != 30 || many != 30 || known != 10 || table.open(proxy).isClosed() {
		t.Errorf("one address got %d seats, the others %d, and known clients %d", one, many, known)
	}
}

func TestAPeerWhoseConnectionsAreAllServedGetsNoMore(t *testing.T) {
	table := newTable(80)
	for i := range 40 {
		table.open("192.0.2.1").sit(fair.Client(fmt.Sprint(i)))
	}
	if !table.open("192.0.2.1").isClosed() || table.open("192.0.2.2").isClosed() || table.Stats().Dropped[Full] != 1 {
		t.Errorf("%+v", table.Stats())
	}
}

func TestUnfinishedHeadersAndCallsAreBounded(t *testing.T) {
	for name, carry := range map[string]func(*Conn){"HTTP": (*Conn).CarryHTTP, "gRPC": (*Conn).CarryCalls} {
		table := newTable(DefaultMax)
		handshake := table.open(proxy)
		_, _ = handshake.Read(make([]byte, 2000))
		var all []*Conn
		sent := make([]byte, 1<<20)
		for range 1000 {
			conn := table.open(proxy)
			carry(conn)
			_, _ = conn.Read(sent)
			all = append(all, conn)
		}
		if stats := table.Stats(); stats.Open > 140 || stats.PendingBytes > MaxPendingBytes || handshake.isClosed() || all[999].isClosed() {
			t.Errorf("%s: %+v", name, stats)
		}
		for _, conn := range append(all, handshake) {
			_ = conn.Close()
		}
		if stats := table.Stats(); stats.Open != 0 || stats.PendingBytes != 0 || len(table.byPeer) != 0 {
			t.Errorf("%s, after closing: %+v", name, stats)
		}
	}
}

func TestAShortHeaderIsClaimedOnlyWhileItsRestIsAwaited(t *testing.T) {
	table := newTable(80)
	conn := table.open(proxy)
	var claimed []int64
	for _, size := range []int{2000, 0} {
		_, _ = conn.Read(make([]byte, size))
		claimed = append(claimed, table.Stats().PendingBytes)
	}
	conn.visit()
	if got := fmt.Sprint(claimed, table.Stats().PendingBytes); got != "[0 32000] 0" {
		t.Errorf("got %s", got)
	}
}

func TestAnUploadCountsUntilItHasASeat(t *testing.T) {
	table := newTable(80)
	conn, r := table.open(proxy), httptest.NewRequest(http.MethodPost, "/", nil)
	r.ProtoMajor, r.ContentLength = 2, -1
	visit := conn.Begin(httptest.NewRecorder(), r)
	_, _ = conn.Read(make([]byte, StreamWindow))
	before := table.Stats()
	new(Seat).Take(visit, fair.Client("acme"))
	if after := table.Stats(); before.PendingBytes < StreamWindow || after.PendingBytes != 0 || after.Seats != 2 {
		t.Errorf("%+v became %+v", before, after)
	}
}

func TestWholeCallsClaimNothing(t *testing.T) {
	table := newTable(10)
	conn := table.open(proxy)
	conn.CarryCalls()
	for range 100 {
		conn.CallBegan()
		_, _ = conn.Read(make([]byte, 100_100))
		conn.CallArrived(100_000)
	}
	if claimed := table.Stats().PendingBytes; claimed != 0 {
		t.Errorf("%d bytes are claimed", claimed)
	}
}

func TestSizesLeaveAReserve(t *testing.T) {
	for descriptors, want := range map[int]Sizes{256: {96, 16}, 1024: {384, 64}, 1 << 30: {DefaultMax, 512}} {
		if got := SizesFor(descriptors, 2, DefaultMax); got != want {
			t.Errorf("%d descriptors give %+v", descriptors, got)
		}
	}
}
