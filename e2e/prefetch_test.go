package e2e_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/flyball/flyball/internal/testenv"
	"github.com/flyball/flyball/internal/testenv/e2e"
	"github.com/flyball/flyball/internal/testenv/redistest"
)

func TestTwoGatewaysThatPrefetchAdmitExactlyTheLimit(t *testing.T) {
	t.Parallel()
	redis, upstream := redistest.Start(t), startCountingUpstream(t, nil)
	first := e2e.ServePolicy(t, `
gateway: {upstream: "`+upstream.URL+`", listen: "127.0.0.1:0"}
admin: {listen: "127.0.0.1:0"}
store: {redis: "`+redis.URL+`", timeout: 1m}
rules:
  - {name: api, limit: 2000/366d, algorithm: sliding_counter, prefetch: true}
  - {name: all, key: global, limit: 1m/min, prefetch: true}
`)
	gateways := []*e2e.Server{first, first.Again(t)}
	send := func(n int) map[int]int {
		return e2e.Tally(n, func(i int) e2e.Response { return e2e.Get(t, gateways[i%2].URL("/")) })
	}
	isZero := func(gateway *e2e.Server, metric string) bool {
		return strings.Contains(e2e.Get(t, "http://"+gateway.Admin+"/metrics").Body, "\n"+metric+" 0\n")
	}

	wantStatuses(t, "the first 600 requests", send(600), map[int]int{http.StatusOK: 600})
	for _, gateway := range gateways {
		if isZero(gateway, "flyball_store_prefetched_charges_total") {
			t.Error("a gateway decided nothing from its stocks")
		}
	}
	send(1600)
	for _, gateway := range gateways {
		testenv.Eventually(t, "the stocks to go back", func() bool { return isZero(gateway, "flyball_store_prefetched_keys") })
	}
	send(600)
	if got := upstream.requests.Load(); got != 2000 {
		t.Errorf("the upstream got %d requests, want 2000", got)
	}
}

func TestTheCheckAPIAndForwardAuthPrefetch(t *testing.T) {
	t.Parallel()
	server := e2e.ServePolicy(t, `
api: {listen: "127.0.0.1:0"}
admin: {listen: "127.0.0.1:0"}
store: {redis: "`+redistest.Start(t).URL+`", timeout: 1m}
rules: [{name: api, limit: 1m/366d, prefetch: true}]
`)
	prefetched := func() string {
		_, rest, _ := strings.Cut(e2e.Get(t, "http://"+server.Admin+"/metrics").Body, "\nflyball_store_prefetched_charges_total ")
		count, _, _ := strings.Cut(rest, "\n")
		return count
	}
	untilPrefetched := func(send func() e2e.Response) (last e2e.Response) {
		before := prefetched()
		testenv.Eventually(t, "a decision from a stock", func() bool {
			last = send()
			return last.Status == http.StatusOK && prefetched() != before
		})
		return last
	}
	untilPrefetched(func() e2e.Response {
		return e2e.Get(t, "http://"+server.API+"/v1/auth/envoy/items", "X-Forwarded-For: 203.0.113.1")
	})

	check := func() e2e.Response {
		return postToAPI(t, server, "/v1/check", `{"charges":[{"rule":"api","key":"a"}]}`)
	}
	var verdict struct{ Receipt string }
	if err := json.Unmarshal([]byte(untilPrefetched(check).Body), &verdict); err != nil {
		t.Fatal(err)
	}
	settled := postToAPI(t, server, "/v1/settle", fmt.Sprintf(`{"receipt":%q,"costs":[2000000]}`, verdict.Receipt))
	if next := check(); settled.Status != http.StatusOK || !strings.Contains(next.Body, `"allowed":false`) {
		t.Errorf("settling into debt got %d, and the next check %s", settled.Status, next.Body)
	}
}
