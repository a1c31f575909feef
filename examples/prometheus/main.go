// Command prometheus limits a handler, and counts the limiter's decisions for Prometheus at /metrics.
package main

import (
	"flag"
	"io"
	"log"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/httplimit"
)

func main() {
	listen := flag.String("listen", "127.0.0.1:8080", "the address to serve")
	flag.Parse()
	server := &http.Server{Addr: *listen, Handler: newHandler(), ReadHeaderTimeout: 10 * time.Second}
	log.Fatal(server.ListenAndServe())
}

func newHandler() http.Handler {
	registry := prometheus.NewRegistry()
	calls := flyball.TokenBucket("calls", 100, time.Hour, 5)
	limited := httplimit.By(newLimiter(registry), calls, httplimit.ClientIP())

	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.Handle("/", limited(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "hello\n")
	})))
	return mux
}

// newLimiter labels by limit and never by key: a key may be a secret, and there is no end of them.
func newLimiter(registry prometheus.Registerer) *flyball.Limiter {
	decisions := promauto.With(registry).NewCounterVec(prometheus.CounterOpts{
		Name: "rate_limit_decisions_total",
		Help: "What each limit said about the calls that met it.",
	}, []string{"limit", "outcome"})

	return flyball.New(flyball.Config{Observe: func(o flyball.Observation) {
		outcome := "allowed"
		if !o.Result.Fits {
			outcome = "refused"
		}
		decisions.WithLabelValues(o.Charge.Limit.Name(), outcome).Inc()
	}})
}
