package metrics

import (
	"github.com/flyball/flyball"
	"github.com/flyball/flyball/internal/observe"
	"github.com/flyball/flyball/internal/observe/traffic"
)

var (
	requestsTotal  = Describe("requests_total", "Requests, by what became of them.", "outcome")
	decisionsTotal = Describe("decisions_total", "What each rule said about the requests that met it.", "rule", "plan", "outcome")
	degradedTotal  = Describe("degraded_requests_total", "Requests decided while the store was away or full.")
	decisionTime   = Describe("decision_duration_seconds", "Time to decide a request, in a sample of them.")
	unitsSpent     = Describe("units_spent_total", "What requests were finally charged.", "rule", "plan")
	unitsRefunded  = Describe("units_refunded_total", "What the check API and Envoy gave back of earlier charges.", "rule", "plan")
	missingFigures = Describe("missing_figures_total", "Successful responses that did not state their cost.", "rule", "plan")
)

// Traffic is the Source of what recorder has heard.
func Traffic(recorder *traffic.Recorder) Source {
	return func(out Sink) {
		for _, verdict := range observe.RequestVerdicts {
			out.Counter(requestsTotal, recorder.Requests(verdict), verdict.String())
		}
		recorder.EachTotal(func(rule, plan string, verdict observe.Verdict, count uint64) {
			out.Counter(decisionsTotal, count, rule, plan, verdict.String())
		})
		recorder.EachSpend(func(rule *traffic.Rule, plan string, spend traffic.Spend) {
			out.Amount(unitsSpent, rule.Currency, spend.Spent, rule.Name, plan)
			out.Amount(unitsRefunded, rule.Currency, spend.Refunded, rule.Name, plan)
			if rule.Settles {
				out.Counter(missingFigures, spend.MissingFigures, rule.Name, plan)
			}
		})
		out.Counter(degradedTotal, recorder.Degraded())
		out.Histogram(decisionTime, recorder.Latencies(), 8, 30, 1e9) // The buckets run from 255 ns to 1 s.
	}
}

var (
	roundTripTime  = Describe("store_round_trip_seconds", "Time that a round trip to Redis took.")
	batchSize      = Describe("store_batch_size", "Calls that shared a round trip to Redis.")
	storeDegraded  = Describe("store_degraded", "1 while Redis is out of reach.")
	instances      = Describe("store_instances", "Instances that share the store.")
	keysHeld       = Describe("store_keys", "Keys held in this process.")
	keysEvicted    = Describe("store_evicted_keys_total", "Live keys forgotten to make room.")
	backlogged     = Describe("store_backlogged_calls_total", "Calls that followed on_failure because too many waited for Redis.")
	unstored       = Describe("store_unstored_calls_total", "Calls with a new key that followed on_failure because Redis was full.")
	prefetched     = Describe("store_prefetched_charges_total", "Charges decided from prefetched allowance, without Redis.")
	prefetchedKeys = Describe("store_prefetched_keys", "Keys of which this instance holds prefetched allowance.")
	journalSize    = Describe("store_journal_entries", "Entries that wait to be written to Redis.")
	journalDrops   = Describe("store_journal_dropped_total", "Entries of the journal that will never reach Redis.")
)

// Store is the Source of a store's condition.
func Store(store flyball.Store) Source {
	return func(out Sink) {
		stats := store.Stats()
		out.Histogram(roundTripTime, stats.RoundTrips, 5, 20, 1e6) // The buckets run from 31 µs to 1 s.
		out.Histogram(batchSize, stats.BatchSizes, 1, 11, 1)
		out.Flag(storeDegraded, stats.Degraded)
		out.Gauge(instances, int64(stats.Instances))
		out.Gauge(keysHeld, stats.Keys)
		out.Counter(keysEvicted, uint64(stats.Evicted))
		out.Counter(backlogged, uint64(stats.Backlogged))
		out.Counter(unstored, uint64(stats.Unstored))
		out.Counter(prefetched, uint64(stats.Prefetched))
		out.Gauge(prefetchedKeys, stats.PrefetchedKeys)
		out.Gauge(journalSize, stats.Journal)
		out.Counter(journalDrops, uint64(stats.JournalDropped))
	}
}
