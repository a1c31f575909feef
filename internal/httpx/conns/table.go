// Package conns bounds what a listener's clients can make the process hold: connections, requests that
// have yet to be admitted, and seats for those that were. Where it must choose, whoever is not being served gives way.
package conns

import (
	"math/rand/v2"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"

	"github.com/flyball/flyball/internal/fair"
	"github.com/flyball/flyball/internal/httpx/clientaddr"
	"github.com/flyball/flyball/internal/sparselog"
)

// A Table holds the connections of one listener.
type Table struct {
	max    int
	trusts func(netip.Addr) bool
	log    *sparselog.Log

	clock   atomic.Int64 // It counts the connections accepted, which orders them as well as the time would.
	seats   fair.Pool
	pending pending
	dropped [reasons]atomic.Uint64

	mu     sync.Mutex
	all    []*Conn
	byPeer map[fair.Holder][]*Conn // Trusted proxies are left out.
}

// NewTable returns a Table for so many connections. A peer gets half of them, unless trusts reports it as a proxy.
func NewTable(size int, trusts func(netip.Addr) bool, log *sparselog.Log) *Table {
	return &Table{max: size, trusts: trusts, log: log, byPeer: map[fair.Holder][]*Conn{}}
}

// Listen returns a listener whose connections are in the Table. Give it the bare socket. Whatever wraps
// its connections in turn, as TLS does, must give them back from a method NetConn() net.Conn.
func (t *Table) Listen(socket net.Listener) net.Listener { return listener{socket, t} }

type listener struct {
	net.Listener
	table *Table
}

func (l listener) Accept() (net.Conn, error) {
	for {
		socket, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		if conn := l.table.admit(socket); !conn.turnedAway {
			return conn, nil
		}
	}
}

// admit makes room for a new connection, or else closes it.
func (t *Table) admit(socket net.Conn) *Conn {
	conn := t.newConn(socket)
	victim, why := t.add(conn)
	if victim != nil {
		t.count(why)
		_ = victim.Close()
	}
	conn.turnedAway = victim == conn
	return conn
}

func (t *Table) newConn(socket net.Conn) *Conn {
	conn := &Conn{Conn: socket, table: t, index: [2]int{absent, absent}}
	conn.readDeadline.arm, conn.writeDeadline.arm = socket.SetReadDeadline, socket.SetWriteDeadline
	conn.lookout.nudged = make(chan struct{}, 1)
	conn.since.Store(t.clock.Add(1))
	if peer, ok := socket.RemoteAddr().(*net.TCPAddr); ok {
		if addr := peer.AddrPort().Addr().Unmap().WithZone(""); !t.trusts(addr) {
			conn.peer = fair.Stranger(clientaddr.Key(addr))
		}
	}
	return conn
}

// A Conn has an index in each of two lists.
const (
	inAll = iota
	inPeer

	absent = -1
)

// add returns the connection that must go to make room, if any. That is conn itself if all others are being served.
func (t *Table) add(conn *Conn) (victim *Conn, why Reason) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if own := t.byPeer[conn.peer]; len(own) >= t.max/2 {
		victim, why = choose(own, conn)
	} else if len(t.all) >= t.max {
		victim, why = choose(t.all, conn)
	}
	if victim == conn {
		return victim, why
	}
	conn.index[inAll], t.all = len(t.all), append(t.all, conn)
	if conn.peer != (fair.Holder{}) {
		own := t.byPeer[conn.peer]
		conn.index[inPeer], t.byPeer[conn.peer] = len(own), append(own, conn)
	}
	return victim, why
}

func (t *Table) remove(conn *Conn) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.all = without(t.all, conn, inAll)
	if own := without(t.byPeer[conn.peer], conn, inPeer); len(own) > 0 {
		t.byPeer[conn.peer] = own
	} else {
		delete(t.byPeer, conn.peer)
	}
}

func without(list []*Conn, conn *Conn, which int) []*Conn {
	at, last := conn.index[which], len(list)-1
	if at == absent {
		return list
	}
	list[at] = list[last]
	list[at].index[which] = at
	list[last], conn.index[which] = nil, absent
	return list[:last]
}

const (
	sampleSize = 32
	stride     = 1_000_000_007 // It is a prime above any list's length, so that its multiples visit every index.
)

// choose picks from a sample, so that requests need no lock to keep an order. A connection that was refused goes
// first. Next is the oldest of the commoner kind, silent or idle, because a flood is of that kind.
func choose(list []*Conn, newcomer *Conn) (*Conn, Reason) {
	var count [reasons]int
	var oldest [reasons]*Conn
	at, step := rand.IntN(len(list)), stride%len(list)
	for seen := 0; seen < len(list) && count[Refused]+count[Silent]+count[Idle] < sampleSize; seen++ {
		conn := list[at]
		at = (at + step) % len(list)
		kind := conn.kind()
		count[kind]++
		if oldest[kind] == nil || conn.since.Load() < oldest[kind].since.Load() {
			oldest[kind] = conn
		}
	}
	switch {
	case count[Refused] > 0:
		return oldest[Refused], Refused
	case count[Silent] > count[Idle]:
		return oldest[Silent], Silent
	case count[Idle] > 0:
		return oldest[Idle], Idle
	}
	return newcomer, Full
}

func (t *Table) count(why Reason) {
	t.dropped[why].Add(1)
	t.log.Warn("a listener is short of room, and drops clients that it is not serving", "reason", why.String(), "max_connections", t.max)
}
