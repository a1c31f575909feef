package replay

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sort"
	"strconv"
	"strings"
	"time"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/internal/engine/algo"
	"github.com/flyball/flyball/internal/engine/core"
	"github.com/flyball/flyball/internal/money"
	"github.com/flyball/flyball/internal/rules"
	"github.com/flyball/flyball/internal/rules/config"
	"github.com/flyball/flyball/internal/tool/accesslog"
	"github.com/flyball/flyball/internal/words"
)

// A history is the calls of one client, in time order.
type history []call

type call struct{ at, cost int64 }

// suggest finds a token bucket for the only rule of policy, and returns a policy that has it.
//
// Rate and burst trade against each other, so many pairs are tight. It takes the burst that the
// share needs at the rate that it peaks at, and then the lowest rate that does with that burst.
// Neither can then be lowered by one.
func suggest(ctx context.Context, log *accesslog.Log, policy *config.File, o *Options) (*Suggestion, *config.File, error) {
	clients, err := histories(ctx, log, policy, o)
	if err != nil {
		return nil, nil, err
	}
	period := o.Period.Microseconds()
	spared := int(float64(len(clients))*(100-o.Share)/100 + 1e-9) // how many may be refused
	touched := func(rate, burst int64) (n int) {
		limit, err := flyball.NewLimit(flyball.Spec{Name: "trial", Limit: rate, Period: o.Period, Burst: burst})
		if err != nil { // it would take too long to drain
			return len(clients)
		}
		for _, h := range clients {
			if !h.fits(&core.DefOf(limit).Shape) {
				n++
			}
		}
		return n
	}
	lowest := func(most int64, touches func(int64) int) int64 {
		return 1 + int64(sort.Search(int(most-1), func(i int) bool { return ctx.Err() != nil || touches(int64(i)+1) <= spared }))
	}
	peaks := make([]int64, len(clients))
	for i, h := range clients {
		peaks[i] = h.peak(period)
	}
	slices.Sort(peaks)
	peak := max(peaks[max(len(peaks)-1-spared, 0)], 1)
	if peak > core.MaxAmount {
		return nil, nil, errors.New("the clients need more than 10^12 in a period, the highest limit there is: choose a shorter --period")
	}
	burst := lowest(peak, func(burst int64) int { return touched(peak, burst) })
	rate := lowest(peak, func(rate int64) int { return touched(rate, burst) })

	limit := config.Rate{Count: rate, Period: o.Period, Currency: o.Currency}
	s := &Suggestion{Share: o.Share, Limit: limit.String(), Burst: burst, Currency: o.Currency}
	s.Rule = ruleText(&policy.Rules[0], limit, burst, log.Has(accesslog.Cost) || log.Has(accesslog.Amount))
	amount := o.Currency.Format
	_, per, _ := strings.Cut(s.Limit, "/")
	share := strconv.FormatFloat(o.Share, 'f', -1, 64) + "%"
	if s.Why = []string{fmt.Sprintf("The only client peaks at %s/%s.", amount(peak), per)}; len(clients) > 1 {
		s.Why = []string{
			fmt.Sprintf("To leave %s of %s untouched, at most %s may be refused.", share, words.Count(len(clients), "client"), words.Number(spared)),
			fmt.Sprintf("The median client peaks at %s/%s, %s stay within %s/%[2]s, and the busiest reaches %[5]s/%[2]s.",
				amount(peaks[(len(peaks)-1)/2]), per, share, amount(peak), amount(peaks[len(peaks)-1])),
		}
	}
	s.Why = append(s.Why, fmt.Sprintf("A limit of %s/%s needs a burst of %s. With that burst, %s/%[2]s is the lowest rate that will do: it refuses %[5]s.",
		amount(peak), per, amount(burst), amount(rate), words.Count(touched(rate, burst), "client")))
	if rate > 1 && burst > 1 && o.Currency == money.None && len(clients) > 1 {
		s.Why = append(s.Why, fmt.Sprintf("A rate of one less would refuse %s, and a burst of one less %s.",
			words.Count(touched(rate-1, burst), "client"), words.Number(touched(rate, burst-1))))
	}
	s.Why = append(s.Why, "That leaves no room for growth: add a margin, or try the rule with shadow: true first.")

	rule := o.Rule
	rule.Limit, rule.Burst = config.ForAll(limit), config.ForAll(config.Quantity{Units: burst, Currency: o.Currency})
	policy, err = o.policyOf(rule)
	return s, policy, errors.Join(err, ctx.Err())
}

// thinEvidence warns of a log that is too short to show what clients need, or is "".
func thinEvidence(log *accesslog.Log, period time.Duration) string {
	const enoughRequests, enoughPeriods = 1000, 10
	span := time.Duration(log.Last-log.First) * time.Microsecond
	if log.Requests >= enoughRequests && span/enoughPeriods >= period {
		return ""
	}
	return fmt.Sprintf("This is too little to choose a limit from: %s in %v. Replay at least %s over %d periods, with your busiest time among them.",
		words.Count(log.Requests, "request"), span.Round(time.Second), words.Count(enoughRequests, "request"), enoughPeriods)
}

// histories groups the log's requests by their key under the policy's only rule.
func histories(ctx context.Context, log *accesslog.Log, policy *config.File, o *Options) ([]history, error) {
	t, err := newTrial(log, policy, o, nil)
	if err != nil {
		return nil, err
	}
	if len(t.rules) == 0 {
		return nil, errors.New("no limit can be suggested: " + t.omitted[0].Reason)
	}
	p, err := t.newPlayer(0)
	if err != nil {
		return nil, err
	}
	keys := keyIndex{}
	each := func(visit func(client int32, c call)) {
		for i := range log.Parts {
			for e := range log.Parts[i].All() {
				ticket := p.engine.Match(ctx, p.requestOf(ctx, e))
				if len(ticket.Charges) > 0 {
					visit(keys.numberOf(hashOf(ticket.Charges[0].Key)), call{e.At, ticket.Charges[0].Cost()})
				}
				ticket.End(rules.Ending{})
			}
		}
	}
	var counts []int // found first, so that the histories take no more room than they need
	each(func(client int32, _ call) {
		if int(client) == len(counts) {
			counts = append(counts, 0)
		}
		counts[client]++
	})
	if len(counts) == 0 {
		return nil, errors.New("no limit can be suggested: every request is refused as ambiguous")
	}
	clients, room := make([]history, len(counts)), make(history, log.Requests)
	for i, n := range counts {
		clients[i], room = room[:0:n], room[n:]
	}
	each(func(client int32, c call) { clients[client] = append(clients[client], c) })
	return clients, nil
}

// fits reports whether a limit admits every call.
func (h history) fits(shape *core.Shape) bool {
	var state algo.State
	for _, c := range h {
		var remaining int64
		if state, remaining, _ = state.Admit(shape, c.at, c.cost, flyball.Never); remaining < 0 {
			return false
		}
	}
	return true
}

// peak returns the most cost in any trailing period.
func (h history) peak(period int64) (peak int64) {
	var within int64
	oldest := 0
	for _, c := range h {
		for ; h[oldest].at <= c.at-period; oldest++ {
			within -= h[oldest].cost
		}
		if within += c.cost; within < 0 {
			return math.MaxInt64
		}
		peak = max(peak, within)
	}
	return peak
}

func ruleText(r *config.Rule, limit config.Rate, burst int64, hasCosts bool) string {
	var parts []string
	for _, part := range r.Key {
		if text := part.String(); strings.ContainsAny(text, " ,[]{}#\"") {
			parts = append(parts, strconv.Quote(text))
		} else {
			parts = append(parts, text)
		}
	}
	key := strings.Join(parts, ", ")
	if len(parts) > 1 {
		key = "[" + key + "]"
	}
	text := fmt.Sprintf("rules:\n  - name: %s\n    key: %s\n    limit: %s\n    burst: %s\n", r.Name, key, limit, limit.Currency.Compact(burst))
	if hasCosts {
		text += "    # These count the log's costs: add cost: or settle: to charge the same.\n"
	}
	return text
}
