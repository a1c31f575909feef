package rules

import (
	"slices"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/internal/engine/core"
	"github.com/flyball/flyball/internal/rules/clients"
)

// inCycle returns limit as it holds for a client, whose billing cycle may move its periods.
func (r *rule) inCycle(limit flyball.Limit, client *clients.Client) flyball.Limit {
	if client.Cycle == 0 || !r.FollowsCycles() {
		return limit
	}
	return client.Cycle.Move(limit)
}

// Shown returns the ticket's decision and what [Ticket.Judged] does, with each limit raised by its top-ups.
// They are for people and headers. The store must get the ticket's own.
func (t *Ticket) Shown() (*flyball.Decision, []flyball.Charge, []flyball.Result) {
	charges, results := t.Judged()
	for i := range results {
		if results[i].Granted > 0 {
			return withTopUps(t.Decision, slices.Clone(charges), results)
		}
	}
	return &t.Decision, charges, results
}

func withTopUps(
	d flyball.Decision, charges []flyball.Charge, results []flyball.Result,
) (*flyball.Decision, []flyball.Charge, []flyball.Result) {
	for i := range charges {
		raised := core.Raised(charges[i].Limit, results[i].Granted)
		if charges[i].Limit == d.Limit && results[i].Remaining == d.Remaining {
			d.Limit = raised
		}
		charges[i].Limit = raised
	}
	return &d, charges, results
}
