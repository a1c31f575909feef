// Package storetest is the suite that every store passes.
package storetest

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/flyball/flyball"
)

// NewStore returns an empty store, or nil for the memory store. The suite asks for a few
// dozen, and replaces the clock of each.
type NewStore func(t *testing.T) flyball.Store

// Run runs the suite.
func Run(t *testing.T, newStore NewStore) {
	for _, test := range suite {
		t.Run(test.name, func(t *testing.T) { test.run(t, newRig(t, newStore(t))) })
	}
}

type suiteTest struct {
	name string
	run  func(*testing.T, *rig)
}

var suite = []suiteTest{
	{"Timelines", testTimelines},
}

// epoch is a Monday midnight, and so the start of most windows.
var epoch = time.Date(2027, time.January, 4, 0, 0, 0, 0, time.UTC)

// A rig is a limiter on a fake clock.
type rig struct {
	*flyball.Limiter
	micros atomic.Int64
	names  atomic.Int64
}

func newRig(_ *testing.T, store flyball.Store) *rig {
	r := &rig{}
	r.at(0)
	r.Limiter = flyball.New(flyball.Config{Store: store, Now: r.now})
	return r
}

func (r *rig) now() time.Time          { return time.UnixMicro(r.micros.Load()) }
func (r *rig) set(now time.Time)       { r.micros.Store(now.UnixMicro()) }
func (r *rig) at(offset time.Duration) { r.set(epoch.Add(offset)) }
func (r *rig) pass(d time.Duration)    { r.micros.Add(d.Microseconds()) }

// fresh returns a prefix that no key in the store has yet.
func (r *rig) fresh() string { return fmt.Sprintf("%d/", r.names.Add(1)) }

// failer is what testing.T and rapid.T share.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

type verb func(context.Context, ...flyball.Charge) (flyball.Decision, error)

func call(t failer, do verb, charges ...flyball.Charge) flyball.Decision {
	t.Helper()
	d, err := do(context.Background(), charges...)
	if err != nil || d.Degraded {
		t.Fatalf("got %+v, %v; want an exact decision", d, err)
	}
	return d
}
