package replay

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/internal/money"
	"github.com/flyball/flyball/internal/observe"
	"github.com/flyball/flyball/internal/rules"
	"github.com/flyball/flyball/internal/rules/config"
)

// calendarSpans are the trailing periods over which calendar quotas are measured.
var calendarSpans = map[flyball.CalendarUnit]time.Duration{flyball.Day: 24 * time.Hour, flyball.Week: 7 * 24 * time.Hour, flyball.Month: 30 * 24 * time.Hour}

// A tally gathers the Result of one limit.
type tally struct {
	Result
	limit  int64 // of the lowest plan that has one; likewise period
	period int64
	end    int64 // of the log

	latest   flyball.Limit // that was charged
	charged  allowance     // the first that was
	mixed    bool          // another was too
	weighted bool          // some request cost more than 1
	tooFine  bool          // some limit that was charged is, for times in whole seconds

	keys     keyIndex
	clients  []clientTally
	refusals []refusalTally
	trailing fifo[spending]   // those within the period, oldest first
	queued   agenda[spending] // admitted, and waiting in a leaky bucket
	waited   float64          // microseconds in all
}

// An allowance is a limit's count in its period of microseconds.
type allowance struct{ count, period int64 }

func allowanceOf(spec flyball.Spec) allowance {
	return allowance{spec.Limit, cmp.Or(spec.Period, calendarSpans[spec.Calendar]).Microseconds()}
}

// meet notes that some client has an allowance.
func (t *tally) meet(a allowance) {
	t.charged = cmp.Or(t.charged, a)
	t.mixed = t.mixed || a != t.charged && a != allowance{}
}

type clientTally struct {
	asked, passed int64 // within the trailing period
	peak          int64 // of asked
	requests      uint32
	refusal       uint32 // its index in refusals plus 1, or 0
}

type refusalTally struct {
	label       string
	client      int32
	refused     int32
	first, last int64
}

// A spending is a cost that a client asked for, or that got through, or both.
type spending struct {
	at, cost      int64
	client        int32
	asked, passed bool
}

// A keyIndex numbers keys in the order in which they first come. It keeps only their hashes.
type keyIndex map[uint64]int32

var keySeed = maphash.MakeSeed()

func hashOf(key string) uint64 { return maphash.String(keySeed, key) }

func (x keyIndex) numberOf(hash uint64) int32 {
	i, known := x[hash]
	if !known {
		i = int32(len(x))
		x[hash] = i
	}
	return i
}

// newTallies returns the tally of a rule, and that of its limit per address or nil.
func newTallies(r *config.Rule, policy *config.File, timeline *Timeline, end int64) (pair [2]*tally) {
	var lowest flyball.Spec
	var limits, distinct []string
	for _, plan := range append(slices.Clone(policy.Plans), config.DefaultPlan) {
		_, listed := r.Limit[plan]
		if plan == config.DefaultPlan && !listed || len(r.When.Plans) > 0 && !slices.Contains(r.When.Plans, plan) {
			continue
		}
		text := "unlimited"
		if limit, limited, _ := r.NewLimit(plan, config.Allowance{}); limited {
			lowest, text = cmp.Or(lowest, limit.Spec()), describe(limit.Spec(), r.Currency())
		}
		limits, distinct = append(limits, plan+" "+text), append(distinct, text)
	}
	if distinct = slices.Compact(distinct); len(distinct) == 1 {
		limits = distinct
	}
	steps, period := len(timeline.Requests), allowanceOf(lowest).period
	add := func(role rules.Role, name, text string, limit int64) {
		pair[role] = &tally{
			limit: limit, period: period, end: end, keys: keyIndex{},
			Result: Result{
				Policy: policy.Path, Rule: name, Algorithm: string(cmp.Or(lowest.Algorithm, r.Algorithm)), Limit: text, Shadow: r.Shadow,
				Currency: r.Currency(), Period: float64(period) / 1e6, RefusedOverTime: make([]int, steps),
				CostOverTime: make([]int64, steps), CostRefusedOverTime: make([]int64, steps), PeakOverTime: make([]int64, steps),
			},
		}
	}
	add(rules.Main, r.Name, strings.Join(limits, "; "), lowest.Limit)
	if r.PerAddress > 0 {
		add(rules.Address, r.Name+"/address", fmt.Sprintf("%d times that", r.PerAddress), lowest.Limit*int64(r.PerAddress))
	}
	return pair
}

func rateOf(spec flyball.Spec, currency money.Currency) string {
	if spec.Algorithm == flyball.AlgorithmConcurrent {
		return fmt.Sprintf("%d at once", spec.Limit)
	}
	return config.Rate{Count: spec.Limit, Currency: currency, Period: spec.Period, Calendar: spec.Calendar}.String()
}

func describe(spec flyball.Spec, currency money.Currency) string {
	switch {
	case spec.Burst > 0:
		return fmt.Sprintf("%s, burst %s", rateOf(spec, currency), currency.Compact(spec.Burst))
	case spec.Queue != 0:
		return fmt.Sprintf("%s, queue %d", rateOf(spec, currency), max(spec.Queue, 0))
	}
	return rateOf(spec, currency)
}

func (t *tally) add(o *outcome) {
	at, step, cost := o.at, o.step, o.cost
	s := spending{at: at, cost: cost, client: t.keys.numberOf(o.key), asked: true}
	if int(s.client) == len(t.clients) {
		t.clients = append(t.clients, clientTally{})
	}
	c := &t.clients[s.client]
	c.requests++
	t.Requests, t.Cost = t.Requests+1, sum(t.Cost, cost)
	t.CostOverTime[step], t.weighted = sum(t.CostOverTime[step], cost), t.weighted || cost > 1
	t.release(at)
	if limit := o.limit; limit != t.latest {
		t.latest, t.tooFine = limit, t.tooFine || tooFine(limit)
		t.meet(allowanceOf(limit.Spec()))
	}

	switch o.verdict {
	case observe.Uncharged:
	case observe.Allowed:
		wait := o.delay
		if s.passed = wait == 0; wait > 0 {
			t.Delayed, t.waited, t.MaxDelay = t.Delayed+1, t.waited+float64(wait.Microseconds()), max(t.MaxDelay, wait.Seconds())
			t.queued.add(at+wait.Microseconds(), spending{cost: cost, client: s.client, passed: true})
		}
	default:
		if c.refusal == 0 {
			t.refusals = append(t.refusals, refusalTally{label: o.label, client: s.client, first: at})
			c.refusal = uint32(len(t.refusals))
		}
		refusal := &t.refusals[c.refusal-1]
		refusal.refused, refusal.last = refusal.refused+1, at
		t.Refused, t.CostRefused = t.Refused+1, sum(t.CostRefused, cost)
		t.RefusedOverTime[step]++
		t.CostRefusedOverTime[step] = sum(t.CostRefusedOverTime[step], cost)
		if o.verdict == observe.Banned {
			t.Banned++
		}
	}
	t.spend(s)
	if cost > 0 {
		t.PeakOverTime[step] = max(t.PeakOverTime[step], c.asked)
	}
}

// result returns what was gathered, without the parts that do not apply.
func (t *tally) result() Result {
	x := t.Result
	if !t.weighted {
		x.CostOverTime, x.CostRefusedOverTime = nil, nil
	}
	if t.period == 0 {
		x.PeakOverTime = nil
	}
	if !t.mixed && t.charged.period == t.period {
		x.commonLimit = t.charged.count
		for i, band := range x.PeakRates {
			x.PeakRates[i].OverLimit = band.From > x.commonLimit || x.commonLimit == 0
		}
	}
	return x
}

// sum saturates.
func sum(a, b int64) int64 { return a + min(b, math.MaxInt64-a) }

// release lets through the queued requests whose turn has come.
func (t *tally) release(now int64) {
	for t.queued.due(now) {
		at, s := t.queued.next()
		s.at = at
		t.spend(s)
	}
}

// spend moves the trailing period up to s, and adds s to it.
func (t *tally) spend(s spending) {
	if t.period == 0 || s.cost == 0 {
		return
	}
	for old := t.trailing.front(); old != nil && old.at <= s.at-t.period; old = t.trailing.front() {
		t.clients[old.client].change(old, -old.cost)
		t.trailing.pop()
	}
	c := &t.clients[s.client]
	c.change(&s, s.cost)
	c.peak, t.WorstBurst = max(c.peak, c.asked), max(t.WorstBurst, c.passed)
	if s.at+t.period <= t.end || s.passed && t.Algorithm == string(flyball.AlgorithmLeakyBucket) { // else it never expires
		t.trailing.push(s)
	}
}

func (c *clientTally) change(s *spending, by int64) {
	if s.asked {
		c.asked += by
	}
	if s.passed {
		c.passed += by
	}
}

// merge adds the tally of other clients.
func (t *tally) merge(other *tally, top int) {
	other.release(math.MaxInt64)
	t.Requests, t.Refused, t.Banned = t.Requests+other.Requests, t.Refused+other.Refused, t.Banned+other.Banned
	t.Cost, t.CostRefused = sum(t.Cost, other.Cost), sum(t.CostRefused, other.CostRefused)
	t.Clients, t.ClientsRefused = t.Clients+len(other.clients), t.ClientsRefused+len(other.refusals)
	t.WorstBurst, t.MaxDelay = max(t.WorstBurst, other.WorstBurst), max(t.MaxDelay, other.MaxDelay)
	t.Delayed, t.waited = t.Delayed+other.Delayed, t.waited+other.waited
	t.MeanDelay = math.Round(t.waited/float64(max(t.Delayed, 1))) / 1e6
	t.tooFine, t.weighted, t.mixed = t.tooFine || other.tooFine, t.weighted || other.weighted, t.mixed || other.mixed
	t.meet(other.charged)
	for i := range t.CostOverTime {
		t.CostOverTime[i] = sum(t.CostOverTime[i], other.CostOverTime[i])
		t.CostRefusedOverTime[i] = sum(t.CostRefusedOverTime[i], other.CostRefusedOverTime[i])
		t.PeakOverTime[i] = max(t.PeakOverTime[i], other.PeakOverTime[i])
	}
	addCounts(t.RefusedOverTime, other.RefusedOverTime)

	slices.SortFunc(other.refusals, func(a, b refusalTally) int {
		return cmp.Or(int(b.refused-a.refused), cmp.Compare(a.label, b.label))
	})
	for _, r := range other.refusals[:min(top, len(other.refusals))] {
		c := &other.clients[r.client]
		t.MostRefused = append(t.MostRefused, Client{printable(r.label), int(c.requests), int(r.refused), c.peak, instant(r.first), instant(r.last)})
	}
	slices.SortFunc(t.MostRefused, func(a, b Client) int { return cmp.Or(b.Refused-a.Refused, cmp.Compare(a.Client, b.Client)) })
	t.MostRefused = t.MostRefused[:min(top, len(t.MostRefused))]
	for i := 0; i < len(other.clients) && t.period > 0; i++ {
		band := t.bandOf(other.clients[i].peak)
		band.Clients++
		if other.clients[i].refusal > 0 {
			band.Refused++
		}
	}
}

func addCounts(to, counts []int) {
	for i, n := range counts {
		to[i] += n
	}
}

// bandOf returns the band of a peak. Bands double in width, and one ends at the limit.
func (t *tally) bandOf(peak int64) *PeakBand {
	const bandsBelow = 5
	for i := 0; ; i++ {
		if i == len(t.PeakRates) {
			band := PeakBand{To: max(t.limit>>bandsBelow, 1)}
			if i > 0 {
				last := t.PeakRates[i-1].To
				band = PeakBand{From: last + 1, To: sum(last, last)}
				for edge := t.limit; edge > last; edge /= 2 {
					band.To = edge
				}
			}
			t.PeakRates = append(t.PeakRates, band)
		}
		if peak <= t.PeakRates[i].To {
			return &t.PeakRates[i]
		}
	}
}
