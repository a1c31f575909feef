package rules_test

import (
	"strings"
	"testing"
	"time"

	"github.com/flyball/flyball/internal/rules/operator"
	"github.com/flyball/flyball/internal/testenv"
	"github.com/flyball/flyball/internal/testenv/redistest"
)

const prefetching = `
rules:
  - {name: api, limit: 1m/day, prefetch: true, per_address: 10, ban: {after: 3, for: 1h}}
  - {name: all, key: global, limit: 1m/min, prefetch: true, shadow: true}
  - {name: rpc, match: POST /rpc, limit: 1m/hour, prefetch: true, cost: items}
  - {name: failures, match: /login, limit: 1m/hour, algorithm: sliding_counter, prefetch: true, count: 401}
`

func TestAPrefetchedRequestMakesNoRoundTrip(t *testing.T) {
	s := siteOn(t, redistest.Start(t), prefetching)
	s.did(s.Ban(t.Context(), operator.Subject{Text: "10.0.0.1"}, time.Hour))
	trips := func() (n uint64) {
		for _, count := range s.limiter.Store().Stats().BatchSizes.Counts {
			n += count
		}
		return n
	}
	largeBody := "Body: [1, 2" + strings.Repeat(" ", 100_000) + "]"
	for _, r := range [][]string{{"GET /"}, {"GET /login"}, {"POST /rpc", "Body: [1, 2]"}, {"POST /rpc", largeBody}} {
		testenv.Eventually(t, "ten requests without a round trip for "+r[0], func() bool {
			before := trips()
			s.admits(10, 10, r[0], r[1:]...)
			return trips() == before
		})
	}
	s.did(s.Ban(t.Context(), operator.Subject{Text: "192.0.2.1"}, time.Hour))
	s.send("GET /").is(429, "Retry-After: 3600")
}

func TestOneInstanceThatPrefetchesAdmitsTheLimit(t *testing.T) {
	onEachStore(t, `rules: [{name: api, limit: 500/day, prefetch: true}]`, func(s *site) {
		admitted := 0
		testenv.Eventually(s.T, "the quota to be used", func() bool {
			for s.send("GET /").Code == 200 {
				admitted++
			}
			return s.limiter.Store().Stats().PrefetchedKeys == 0 && admitted >= 500
		})
		equal(s, "admitted", admitted, 500)
		s.did(s.Reset(s.Context(), operator.Subject{Text: "192.0.2.1"}))
		s.send("GET /").is(200, "RateLimit-Remaining: 499")
	})
}
