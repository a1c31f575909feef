package rules_test

import (
	"net/http"
	"testing"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/internal/rules"
)

func TestAShadowRuleSaysNothingOfAnUnknownCost(t *testing.T) {
	for shadow, want := range map[string]string{"false": "cost", "true": ""} {
		for _, source := range []string{`cost: "body:pages"`, `settle: "header:X-Cost"`} {
			s := newSite(t, flyball.Config{}, "rules: [{name: api, limit: 5/min, shadow: "+shadow+", "+source+"}]")
			answer := s.send("POST /", "Content-Type: application/json", "Body: {}")
			equal(t, source+" with shadow: "+shadow, answer.Header().Get(rules.UnknownHeader), want)
		}
	}
}

func TestTheUnknownsOfAGatewayFurtherInAreKept(t *testing.T) {
	s := newSite(t, flyball.Config{}, `rules: [{name: api, limit: 5/min, settle: "header:X-Cost"}]`)
	s.handler = func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Add(rules.UnknownHeader, "client")
		w.Header().Add(rules.UnknownHeader, "address")
	}
	equal(t, "the header", s.send("GET /").Header().Get(rules.UnknownHeader), "client, address, cost")
}
