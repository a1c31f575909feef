package server

import (
	"cmp"
	"net/netip"

	"github.com/flyball/flyball/internal/httpx/buffered"
	"github.com/flyball/flyball/internal/httpx/conns"
	"github.com/flyball/flyball/internal/observe/metrics"
	"github.com/flyball/flyball/internal/rules/config"
	"github.com/flyball/flyball/internal/sparselog"
)

// wireRoom shares out the process's descriptors. It is called before any listener is bound.
func (s *Server) wireRoom(first *config.File) error {
	parts := 0
	// The gateway needs as many again for its upstreams.
	for _, name := range []string{"gateway", "gateway", "api", "envoy"} {
		if endpointOf(first, name).addr != "" {
			parts++
		}
	}
	wanted, descriptors := cmp.Or(first.MaxConnections, conns.DefaultMax), conns.Descriptors()
	s.sizes = conns.SizesFor(descriptors, parts, wanted)
	if s.sizes.Each < wanted {
		s.Log.Info("the limit on open files lowers max_connections", "open_files", descriptors, "max_connections", s.sizes.Each)
	}
	s.metrics = append(s.metrics, s.writeRoom)
	s.background = append(s.background, s.collectSoonerWhenCrowded)
	return nil
}

func (s *Server) newTable(listener string) *conns.Table {
	size := s.sizes.Each
	if listener == "admin" {
		size = s.sizes.Admin
	}
	trusts := func(peer netip.Addr) bool { return s.engine().Addresses().Trusts(peer) }
	return conns.NewTable(size, trusts, sparselog.New(s.Log.With("listener", listener)))
}

var (
	bodyBytes     = metrics.Describe("buffered_body_bytes", "Room that buffered request bodies take.")
	bodyBudget    = metrics.Describe("buffered_body_budget_bytes", "The most room that they may take.")
	bodiesRefused = metrics.Describe("buffered_body_refusals_total", "Bodies that found no room in the budget.")
	connections   = metrics.Describe("connections", "Open connections from clients.", "listener")
	maxConns      = metrics.Describe("connections_max", "The most connections from clients.", "listener")
	dropped       = metrics.Describe("connections_dropped_total", "Connections and streams closed to make room.", "listener", "reason")
	pendingBytes  = metrics.Describe("pending_bytes", "Memory of handshakes, headers and streams that have no seat.", "listener")
	seats         = metrics.Describe("seats", "Seats of requests that are being buffered, queued or forwarded.", "listener")
	maxSeats      = metrics.Describe("seats_max", "The most seats.", "listener")
	seatsRefused  = metrics.Describe("seat_refusals_total", "Requests that found no seat.", "listener")
	upstreamConns = metrics.Describe("upstream_connections", "Open connections to upstreams.")
)

func (s *Server) writeRoom(out metrics.Sink) {
	used, refused := buffered.Stats()
	out.Gauge(bodyBytes, used)
	out.Gauge(bodyBudget, buffered.Budget)
	out.Counter(bodiesRefused, refused)
	for _, l := range s.listeners {
		stats := l.table.Stats()
		out.Gauge(connections, stats.Open, l.name)
		out.Gauge(maxConns, stats.MaxOpen, l.name)
		for reason, count := range stats.Dropped {
			out.Counter(dropped, count, l.name, conns.Reason(reason).String())
		}
		out.Gauge(pendingBytes, stats.PendingBytes, l.name)
		out.Gauge(seats, stats.Seats, l.name)
		out.Gauge(maxSeats, stats.MaxSeats, l.name)
		out.Counter(seatsRefused, stats.SeatsRefused, l.name)
	}
	if s.gateway != nil {
		out.Gauge(upstreamConns, s.gateway.OpenSockets())
	}
}
