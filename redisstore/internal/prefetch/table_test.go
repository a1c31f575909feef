package prefetch

import (
	"strconv"
	"testing"
	"time"

	"github.com/flyball/flyball/internal/engine/core"
	"github.com/flyball/flyball/redisstore/internal/wire"
)

var daily, _ = core.NewLimit(core.Spec{Name: "daily", Limit: 1e9, Period: 24 * time.Hour, Prefetch: true})

// call reports whether a stock decided a call at those ticks. Otherwise it acts as if Redis had admitted it.
func call(t *Table, key string, ticks int64) bool {
	charge, result := daily.For(key), core.Result{Fits: true, Remaining: 1e9}
	stock := t.Reserve(&charge, 0, ticks)
	if stock == nil {
		t.Note(&charge, &result, true, ticks)
		return false
	}
	stock.Conclude(&charge, true, ticks, 0, &result)
	return true
}

// grantAll stands in for a Redis that grants whatever is due.
func grantAll(t *Table, ticks int64) (exchanges int) {
	t.Advance(ticks)
	everyTag := func(uint8) bool { return true }
	for errand := t.OpenErrand(everyTag); errand != nil; errand = t.OpenErrand(everyTag) {
		for i, e := range errand.Exchanges {
			errand.Exchanges[i].Grant = wire.Grant{IsGranted: true, Ceiling: e.Used + e.Wanted, Ends: ticks + e.Term, Share: 1e8}
		}
		errand.Done(ticks, wire.RoundTrip{Sent: ticks, Received: ticks}, ticks)
		exchanges += len(errand.Exchanges)
	}
	return exchanges
}

func TestAStockIsRenewedAheadOfNeedAndGoesBackWithinASecond(t *testing.T) {
	const start, pause = 1_000_000, 1000
	for lastCall := int64(start + 3_000_000); lastCall < start+4_000_000; lastCall += 70_000 {
		table, misses, exchanges := New(), 0, 0
		for ticks := int64(start); ticks < lastCall+1_000_000; ticks += pause {
			if ticks <= lastCall && !call(table, "k", ticks) {
				misses++
			}
			exchanges += grantAll(table, ticks)
		}
		if misses != busyCalls || exchanges > 12 || table.Len() != 0 {
			t.Errorf("with the last call at %d: %d calls missed, %d exchanges, and %d stocks are left",
				lastCall, misses, exchanges, table.Len())
		}
	}
}

func TestStocksAreBounded(t *testing.T) {
	table := New()
	for i := range MaxStocks + 100 {
		for key, n := strconv.Itoa(i), 0; n < 20; n++ {
			call(table, key, 1)
		}
	}
	if table.Len() != MaxStocks {
		t.Errorf("the table has %d stocks, want %d", table.Len(), MaxStocks)
	}
	table.Close()
	if exchanges := grantAll(table, 1); exchanges != 0 || table.Len() != 0 {
		t.Errorf("stocks that Redis never had made %d exchanges, and %d are left", exchanges, table.Len())
	}
}
