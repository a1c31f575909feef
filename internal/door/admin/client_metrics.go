package admin

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/flyball/flyball/internal/observe/metrics"
	"github.com/flyball/flyball/internal/rules/clients"
)

var (
	lookupsTotal    = metrics.Describe("lookups_total", "Calls to the client lookup, by their result.", "result")
	lookupSeconds   = metrics.Describe("lookup_seconds_total", "How long the calls to the client lookup took together.")
	lookupsInFlight = metrics.Describe("lookups_in_flight", "Calls to the client lookup that are under way.")
	lookupsWaiting  = metrics.Describe("lookups_waiting", "Keys, names and tokens that wait for their turn to be checked.")
	lookupFailing   = metrics.Describe("lookup_failing", "1 while the client lookup fails.")
	unlearnedTotal  = metrics.Describe("unlearned_clients_total", "Requests with a key or token whose owner could not be learned.", "cause")
)

// collectClients reports the metrics of looking up keys, names and tokens.
func (h *Handler) collectClients(out metrics.Sink) {
	directory := h.policy.Load().Engine.Options().Clients
	if directory == nil {
		return
	}
	stats := directory.Stats()
	out.Counter(lookupsTotal, stats.Known.Load(), "known")
	out.Counter(lookupsTotal, stats.Unknown.Load(), "unknown")
	out.Counter(lookupsTotal, stats.Failed.Load(), "failed")
	out <- prometheus.MustNewConstMetric(lookupSeconds, prometheus.CounterValue, time.Duration(stats.CallNanos.Load()).Seconds())
	out.Gauge(lookupsInFlight, stats.Calling.Load())
	out.Gauge(lookupsWaiting, stats.Waiting.Load())
	out.Flag(lookupFailing, directory.LookupFailing())
	for _, cause := range clients.PassingCauses {
		out.Counter(unlearnedTotal, stats.Unlearned[cause].Load(), cause.String())
	}
}
