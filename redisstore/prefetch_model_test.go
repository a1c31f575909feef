package redisstore

import (
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/internal/engine/core"
	"github.com/flyball/flyball/internal/testenv/redistest"
	"github.com/flyball/flyball/redisstore/internal/wire"
)

const (
	stockedCapacity = 800
	stockedSteps    = 250
	ledgerText      = ":stocks"
)

// stockedSpecs come with the term of their stocks.
var stockedSpecs = []struct {
	flyball.Spec
	term time.Duration
}{
	{flyball.Spec{Name: "quick bucket", Limit: stockedCapacity, Period: time.Second}, time.Second / 8},
	{flyball.Spec{Name: "bucket", Limit: 70, Period: time.Second, Burst: stockedCapacity}, time.Second},
	{flyball.Spec{Name: "slow bucket", Limit: 3, Period: time.Second, Burst: stockedCapacity}, time.Second},
	{flyball.Spec{Name: "window", Algorithm: flyball.AlgorithmFixedWindow, Limit: stockedCapacity, Period: 2 * time.Second}, time.Second},
	{flyball.Spec{Name: "counter", Algorithm: flyball.AlgorithmSlidingCounter, Limit: stockedCapacity, Period: 2 * time.Second}, time.Second},
	{flyball.Spec{Name: "quota", Limit: stockedCapacity, Calendar: flyball.Day}, time.Second},
}

// A ledgerRow is one stock, as Redis has it.
type ledgerRow struct{ id, units, ends int64 }

func ledgerOf(server *redistest.Server, prefix string, charge flyball.Charge) (rows []ledgerRow) {
	it, names := wire.ItemOf(core.Limit(charge.Limit).For(charge.Key)), wire.NewKeyspace(prefix)
	ledger := []byte(server.Text("GET", string(names.AppendName(nil, it.Tag, &it.ID))+ledgerText))
	number := func(i int) int64 { return int64(math.Float64frombits(binary.LittleEndian.Uint64(ledger[8*i:]))) }
	for i := 6; i < len(ledger)/8; i += 5 {
		rows = append(rows, ledgerRow{id: number(i), units: number(i+2) - number(i+1), ends: number(i + 3)})
	}
	return rows
}

// A stockedFleet drives instances that prefetch, beside one that does not. Its model is charged with what they admit.
type stockedFleet struct {
	t       *testing.T
	random  *rand.Rand
	clock   clock
	server  *redistest.Server
	options Options
	term    time.Duration

	stocked, exact flyball.Charge // They have one state.
	model          *flyball.Limiter
	plain          *instance
	members        [3]*stockedMember

	overdue    map[int64]int64 // It has what each stock held that did not go back in time.
	unforgiven int64           // It is what other instances held at the last reset.
	served     int64
}

type stockedMember struct {
	*instance
	link     *link
	isPaused bool
}

func TestPrefetchKeepsToTheExactModel(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	for _, spec := range stockedSpecs {
		t.Run(spec.Name, func(t *testing.T) {
			var served int64
			for seed := range *simulatedSeeds / 2 {
				t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
					f := &stockedFleet{
						t: t, random: rand.New(rand.NewPCG(seed, 2)), server: server, options: Options{Prefix: t.Name()},
						term: spec.term, exact: limitOf(t, spec.Spec).For("k"), stocked: prefetching(t, spec.Spec).For("k"),
						overdue: map[int64]int64{},
					}
					f.run(seed%3 > 0, seed%3 > 1)
					served += f.served
				})
			}
			if served < 1000 {
				t.Errorf("only %d charges were decided from stocks", served)
			}
		})
	}
}

func (f *stockedFleet) run(withPauses, withCrashes bool) {
	f.clock.pass(24*time.Hour - 8*time.Second) // A day ends on the way.
	f.model = flyball.New(flyball.Config{Now: f.clock.now})
	f.plain = newLink(f.server).joinByHand(f.t, f.options).on(&f.clock)
	for i := range f.members {
		f.start(i)
	}
	for step := 0; step < stockedSteps && !f.t.Failed(); step++ {
		f.step(withPauses, withCrashes)
		f.audit()
	}

	for i := range f.members {
		f.members[i].link.heal()
		f.stop(i)
	}
	var stranded int64
	for _, row := range ledgerOf(f.server, f.options.Prefix, f.exact) {
		f.overdue[row.id] = max(f.overdue[row.id], row.units)
	}
	if withCrashes {
		stranded = f.sumOverdue()
	}
	if f.isBucket() { // Stocks count from when they are reported, so the refill of one term can be lost.
		stranded = f.sumOverdue() + stockedCapacity/8
	}
	if gap := f.gap(); gap < 0 || gap > stranded+f.unforgiven {
		f.t.Errorf("with all stocks back, Redis has %d less than the model, want 0 to %d", gap, stranded+f.unforgiven)
	}
}

func (f *stockedFleet) isBucket() bool { return core.DefOf(f.exact.Limit).Kind.IsBucket() }

func (f *stockedFleet) start(i int) {
	link := newLink(f.server)
	f.members[i] = &stockedMember{instance: link.joinByHand(f.t, f.options).on(&f.clock), link: link}
}

func (f *stockedFleet) stop(i int) {
	f.members[i].store.backend.Clock.Ticks()
	must(f.t, f.members[i].store.Close())
	f.served += f.members[i].store.Stats().Prefetched
}

func (f *stockedFleet) step(withPauses, withCrashes bool) {
	i := f.random.IntN(len(f.members))
	m := f.members[i]
	switch chance := f.random.IntN(100); {
	case chance < 45:
		for range 1 + f.random.IntN(12) {
			f.call(m.instance, f.stocked.Times(1+f.random.Int64N(3)))
			f.exchange(m, 0)
		}
	case chance < 50:
		f.callBesideAnother(m)
	case chance < 55:
		f.settle(m)
	case chance < 78:
		f.pass()
	case chance < 83:
		f.exhaust()
	case chance < 86:
		f.reset(m)
	case chance < 88:
		m.link.heal()
		f.stop(i)
		f.start(i)
	case chance < 93 && withPauses:
		m.isPaused = !m.isPaused
	case chance < 97 && withPauses:
		m.link.plan(loseCommand+faultKind(f.random.IntN(2)), ledgerText)
	case withCrashes:
		m.link.isCut.Store(true)
		f.stop(i)
		f.start(i)
	}
}

func (f *stockedFleet) exchange(m *stockedMember, realTicks int64) {
	if !m.isPaused {
		m.store.backend.Clock.Ticks()
		m.store.backend.runErrands(realTicks)
	}
}

// pass lets most of a term go by. Instances that are not paused renew before it, and so keep to their time.
func (f *stockedFleet) pass() {
	for _, m := range f.members {
		f.exchange(m, math.MaxInt64)
	}
	f.clock.pass(time.Duration(f.random.Int64N(f.term.Microseconds()*9/10)) * time.Microsecond)
}

// call fails the test if the model would have refused what the instance admits.
func (f *stockedFleet) call(in *instance, charges ...flyball.Charge) (got, modelled flyball.Decision) {
	got = in.allow(charges...)
	if got.Degraded {
		f.t.Fatal("a call was degraded")
	}
	if got.Allowed {
		modelled, _ = f.model.Allow(context.Background(), charges...)
		if !modelled.Allowed {
			f.t.Fatalf("admitted %d where the model has %d left", charges[0].Cost(), modelled.Remaining)
		}
	}
	return got, modelled
}

func (f *stockedFleet) callBesideAnother(m *stockedMember) {
	for range 4 {
		f.call(m.instance, f.stocked, flyball.FixedWindow("other", 2, time.Second).For("k"))
	}
}

// settle never charges more than the estimate, since a debt reaches other instances only within a second.
func (f *stockedFleet) settle(m *stockedMember) {
	charge, actual := f.stocked.Times(6), f.random.Int64N(6)
	got, modelled := f.call(m.instance, charge)
	if !got.Allowed {
		return
	}
	if !f.isBucket() {
		f.pass()
	}
	must(f.t, m.Settle(context.Background(), got, charge, actual))
	must(f.t, f.model.Settle(context.Background(), modelled, charge, actual))
}

// exhaust takes all that Redis has left, and then all that the instances hold. Mostly the key then gets a new start.
func (f *stockedFleet) exhaust() {
	f.call(f.plain, f.exact.Times(f.plain.remaining(f.exact)))
	for _, m := range f.members {
		for admitted := true; admitted; {
			d, _ := f.call(m.instance, f.stocked)
			admitted = d.Allowed
		}
	}
	if f.random.IntN(3) > 0 {
		f.reset(f.members[0])
	}
}

// reset leaves what other instances hold as spent, whether they have used it or not.
func (f *stockedFleet) reset(m *stockedMember) {
	m.link.heal()
	must(f.t, m.Reset(context.Background(), f.stocked))
	must(f.t, f.model.Reset(context.Background(), f.stocked))
	clear(f.overdue)
	f.unforgiven = 0
	for _, row := range ledgerOf(f.server, f.options.Prefix, f.exact) {
		f.unforgiven += row.units
	}
}

// audit holds Redis to the bound: it has no more left than the model, and less only by what may be held.
func (f *stockedFleet) audit() {
	var held int64
	for _, row := range ledgerOf(f.server, f.options.Prefix, f.exact) {
		if row.ends > f.clock.now().UnixMicro() {
			held += row.units
		} else {
			f.overdue[row.id] = max(f.overdue[row.id], row.units)
		}
	}
	if held > stockedCapacity/4 {
		f.t.Errorf("the instances hold %d of %d", held, stockedCapacity)
	}
	if gap, most := f.gap(), stockedCapacity/4+f.sumOverdue()+f.unforgiven; gap < 0 || gap > most {
		f.t.Errorf("Redis has %d less than the model, want 0 to %d", gap, most)
	}
}

func (f *stockedFleet) sumOverdue() (sum int64) {
	for _, units := range f.overdue {
		sum += units
	}
	return sum
}

func (f *stockedFleet) gap() int64 {
	modelled, err := f.model.Peek(context.Background(), f.exact)
	must(f.t, err)
	return modelled.Remaining - f.plain.remaining(f.exact)
}
