package rules

import (
	"context"

	"github.com/flyball/flyball/internal/engine/core"
	"github.com/flyball/flyball/internal/httpx/conns"
	"github.com/flyball/flyball/internal/observe"
)

// An Ending says how an admitted request ended. The zero Ending is for a door that does not see the response.
type Ending struct {
	How    observe.Ending
	Status int  // It is what the client was sent, or 0.
	Shed   bool // The gateway refused the request, because the upstream is overloaded.

	// KeepsSlots says that the door will give back the slots itself.
	KeepsSlots bool

	// AwaitUpstream, if set, blocks until the upstream has let go of the request. Its slots stay taken until then.
	AwaitUpstream func()

	// Figure, if set, gives a rule's real cost in place of the response, as a log does.
	Figure func(rule int) (cost int64, stated bool)
}

// End corrects the ticket's charges, frees its slots and emits its event.
// Call it exactly once, for a refusal too, and do not use the ticket afterwards.
func (t *Ticket) End(ending Ending) {
	if t.taken && t.Verdict == observe.Failed { // The client left the queue.
		ending.How = observe.Unserved
	}
	if t.taken && (t.estimates || ending.How == observe.Unserved) {
		ending.How = t.settle(&ending)
	}
	if t.Decision.HoldsSlots() && !ending.KeepsSlots {
		t.freeSlots(ending.AwaitUpstream)
	}
	t.seat.Leave()
	if t.engine.options.Observe != nil && !t.peek {
		t.emit(&ending)
	}
	t.releaseBody()
	ticketPool.Put(t)
}

// settle gives each charge its final cost, and returns how the request ended. A response
// whose last byte or last event has passed was answered, even if the client then left first.
func (t *Ticket) settle(ending *Ending) observe.Ending {
	how := ending.How
	if t.response.finish() && how == observe.CutShort {
		how = observe.Answered
	}
	for i := range t.Met {
		switch met := &t.Met[i]; {
		case !t.isOpen(i):
		case how == observe.Unserved:
			if met.Role == Unlimited || t.rule(i).estimates() || core.DefOf(t.Charges[i].Limit).IsQuota() {
				t.correct(i, 0)
			}
		case t.rule(i).MetersLLM() && t.response.call != nil:
			t.settleCall(i, how)
		case t.rule(i).Settle != nil:
			figure, stated := t.response.figure(met.Rule)
			if ending.Figure != nil {
				figure, stated = ending.Figure(met.Rule)
			}
			t.settleEstimate(i, how, figure, stated)
		}
	}
	t.sendCorrections()
	return how
}

func (t *Ticket) settleEstimate(i int, how observe.Ending, figure int64, stated bool) {
	switch {
	case how == observe.Unseen && t.response.header != nil && !stated: // The connection was taken over, as for a WebSocket.
		t.noteMissingFigure(i)
	case how != observe.Answered:
		if stated && figure > t.Met[i].paid {
			t.correct(i, figure)
		}
	case stated:
		t.Met[i].figureMissing = false // The request may have lacked its cost.
		t.correct(i, figure)
	case t.response.failed:
		t.correct(i, 0)
	default:
		t.noteMissingFigure(i)
	}
}

func (t *Ticket) noteMissingFigure(i int) {
	if t.Met[i].Role != Address {
		t.Met[i].figureMissing = true
		t.engine.log.Warn("a response did not state its cost, so the estimate was charged", "rule", t.rule(i).Name)
	}
}

// isOpen reports whether charge i was paid, and has yet to get its final cost.
func (t *Ticket) isOpen(i int) bool {
	return t.Met[i].Role != Ban && !t.Met[i].final && t.wasPaid(i)
}

func (t *Ticket) wasPaid(i int) bool {
	return t.taken && (t.Met[i].Role == Unlimited || t.Results[i].Fits)
}

// correct gives charge i its final cost. sendCorrections tells the store.
func (t *Ticket) correct(i int, cost int64) {
	met := &t.Met[i]
	if cost != met.paid && met.Role != Unlimited {
		charge := &t.Charges[i]
		t.corrections = append(t.corrections, core.Correction(core.Limit(charge.Limit), charge.Key, met.paid, cost))
	}
	met.paid, met.final = cost, true
}

func (t *Ticket) sendCorrections() {
	if len(t.corrections) == 0 {
		return
	}
	receipt := core.Receipt{At: t.Decision.Time().UnixMicro(), Degraded: t.Decision.Degraded}
	results := make([]core.Result, len(t.corrections))
	err := core.CorrectInto(context.Background(), t.engine.store, receipt, t.corrections, results)
	if t.engine.reporting.detailed {
		for i, c := range t.corrections {
			t.corrected = append(t.corrected, corrected{c.Limit, c.Key, results[i]})
		}
	}
	t.engine.log.Error("a cost could not be settled", err)
	t.corrections = t.corrections[:0]
}

func (t *Ticket) freeSlots(awaitUpstream func()) {
	engine, decision := t.engine, t.Decision
	free := func() {
		engine.log.Error("a slot could not be given back", engine.limiter.Release(context.Background(), decision))
	}
	if awaitUpstream == nil {
		free()
		return
	}
	seat := t.seat // The connection to the upstream lingers too.
	t.seat = conns.Seat{}
	go func() {
		awaitUpstream()
		seat.Leave()
		free()
	}()
}
