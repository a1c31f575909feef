package rules

import (
	"context"
	"time"

	"github.com/flyball/flyball/internal/fair"
	"github.com/flyball/flyball/internal/httpx"
	"github.com/flyball/flyball/internal/observe"
)

// Holder returns whom the request's memory and connections count against. An exempt address counts as a known client.
func (t *Ticket) Holder() fair.Holder {
	switch {
	case t.Client.Known():
		return fair.Client(t.Client.Name)
	case t.Verdict == observe.Exempt && !t.Skipped:
		return fair.Client(t.AddrKey)
	}
	return fair.Stranger(t.AddrKey)
}

// TakeSeat lets the request, whose context is ctx, stay until the ticket ends. It reports false if its
// listener has no room for it.
func (t *Ticket) TakeSeat(ctx context.Context) bool { return t.seat.Take(ctx, t.Holder()) }

// needSeat turns away a request that finds no seat.
func (t *Ticket) needSeat(ctx context.Context) {
	if !t.TakeSeat(ctx) {
		t.turnAway(observe.Failed, httpx.Overloaded(time.Second))
	}
}
