package rules_test

import (
	"fmt"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/flyball/flyball/internal/engine/core"
	"github.com/flyball/flyball/internal/observe"
	"github.com/flyball/flyball/internal/rules"
)

const dailyRows = `
log: {file: decisions.jsonl}
clients: {file: clients.yaml}
rules: [{name: api, limit: 1000/day, cost: 10, settle: "json:rows"}]
`

// billedByDay returns what the events have billed to each client on each day of the month.
func (s *site) billedByDay() map[string]int64 {
	billed := map[string]int64{}
	s.observe = func(e *observe.Event) {
		for _, c := range e.Charges {
			billed[fmt.Sprint(e.Client, " ", c.Period.Start.Day())] += c.Units
			equal(s, "the day of the event", e.Time.UTC().Day(), c.Period.Start.Day())
		}
	}
	return billed
}

func TestACostIsBilledToThePeriodThatTookIt(t *testing.T) {
	for _, c := range []struct {
		lasts  time.Duration
		rows   int64
		billed string
		used   int64 // It is what the quota holds afterwards.
	}{
		{time.Hour, 70, "map[ann 29:70]", 70},
		{13 * time.Hour, 70, "map[ann 1:60 ann 29:10]", 60},
		{13 * time.Hour, 4, "map[ann 29:4]", 0},
	} {
		onEachStore(t, dailyRows, func(s *site) {
			billed := s.billedByDay()
			s.handler = func(w http.ResponseWriter, _ *http.Request) {
				s.wait(c.lasts)
				w.Header().Set("Content-Type", "application/json")
				_, _ = io.WriteString(w, fmt.Sprintf(`{"rows":%d}`, c.rows))
			}
			s.send("GET /", "As: ann").is(http.StatusOK)
			equal(s, "billed", fmt.Sprint(billed), c.billed)
			equal(s, "used", s.standing("ann", "api").Used, c.used)
		})
		onEachStore(t, dailyRows, func(s *site) {
			billed, charge := s.billedByDay(), rules.Named{Rule: "api", Key: "ann"}
			ticket, err := s.BeginNamed(s.Context(), []rules.Named{charge}, false)
			s.must(err)
			receipt, terms := core.Receipt{At: ticket.Decision.Time().UnixMicro()}, ticket.TermsOf(0)
			ticket.End(rules.Ending{})
			s.wait(c.lasts)
			charge.Cost = &c.rows
			settlement, err := s.SettlementOf(charge, terms)
			s.must(err)
			settlement.Paid = 10
			settling := s.Settling(receipt, []rules.Settlement{settlement})
			results := make([]core.Result, 1)
			s.must(core.CorrectInto(s.Context(), settling.Store, receipt, settling.Corrections, results))
			settling.Done(results)
			equal(s, "billed at the check API", fmt.Sprint(billed), c.billed)
		})
	}
}
