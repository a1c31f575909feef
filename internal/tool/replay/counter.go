package replay

import (
	"time"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/internal/observe"
	"github.com/flyball/flyball/internal/rules"
)

const outcomesPerBatch = 1024

// An outcome is what a tally needs to know of one charge.
type outcome struct {
	tally    *tally
	key      uint64 // This is its hash.
	label    string // It is set the first time that the key is refused.
	limit    flyball.Limit
	at, cost int64
	delay    time.Duration
	step     int // It is the request's place in the timeline.
	verdict  observe.Verdict
}

// A counter fills a player's tallies on another core. That matters where a log cannot be split into parts, as
// under a rule that is keyed on a header and also limits each address.
type counter struct {
	batch       []outcome
	full, spare chan []outcome
	labelled    map[tallyKey]struct{}
}

type tallyKey struct {
	tally *tally
	key   uint64
}

func startCounter() *counter {
	const spareBatches = 3
	c := &counter{
		full: make(chan []outcome, spareBatches), spare: make(chan []outcome, spareBatches+1), labelled: map[tallyKey]struct{}{},
	}
	for range spareBatches {
		c.spare <- nil
	}
	go func() {
		defer close(c.spare)
		for batch := range c.full {
			for i := range batch {
				batch[i].tally.add(&batch[i])
			}
			c.spare <- batch[:0]
		}
	}()
	return c
}

// add counts the ticket's charge i.
func (c *counter) add(t *tally, ticket *rules.Ticket, i int, at int64, step int, cost int64) {
	charge := &ticket.Charges[i]
	o := outcome{
		tally: t, key: hashOf(charge.Key), limit: charge.Limit, at: at, cost: cost,
		delay: ticket.Results[i].Delay, step: step, verdict: ticket.VerdictOf(i),
	}
	if o.verdict != observe.Allowed && o.verdict != observe.Uncharged {
		if _, done := c.labelled[tallyKey{t, o.key}]; !done {
			c.labelled[tallyKey{t, o.key}], o.label = struct{}{}, ticket.Label(i)
		}
	}
	c.batch = append(c.batch, o)
	if len(c.batch) == outcomesPerBatch {
		c.full <- c.batch
		c.batch = <-c.spare
	}
}

// finish returns when the tallies hold all that was added.
func (c *counter) finish() {
	c.full <- c.batch
	close(c.full)
	for open := true; open; {
		_, open = <-c.spare
	}
}
