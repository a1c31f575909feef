package rules_test

import (
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/internal/cost/bodykey"
	"github.com/flyball/flyball/internal/door"
	"github.com/flyball/flyball/internal/observe"
	"github.com/flyball/flyball/internal/rules"
)

func TestPlans(t *testing.T) {
	onEachStore(t, tenants, func(s *site) {
		s.admits(2, 9, "GET /v1/", "As: ann")
		s.admits(0, 9, "GET /v1/", "As: ann", "From: 10.0.0.1")
		s.admits(4, 9, "GET /v1/", "As: bob")
		s.admits(7, 9, "GET /v1/", "As: vip")
		s.admits(9, 9, "GET /v1/", "As: root")
		s.admits(1, 9, "GET /v1/", "As: invented")
		s.admits(0, 9, "GET /v1/", "As: invented-too")
	})
}

func TestAddresses(t *testing.T) {
	onEachStore(t, "trusted_proxies: 10.0.0.0/8\nrules: [{name: api, limit: 1/min}]", func(s *site) {
		s.send("GET /", "X-Forwarded-For: 1.1.1.1").is(200)
		s.send("GET /", "X-Forwarded-For: 2.2.2.2").is(429)
		s.send("GET /", "From: 10.0.0.1", "X-Forwarded-For: 198.51.100.1, 203.0.113.9").is(200)
		s.send("GET /", "From: 203.0.113.9").is(429)
		s.send("GET /", "From: 2001:db8::1").is(200)
		s.send("GET /", "From: 2001:db8::2").is(429)
	})
}

func TestAMissingValueIsKeyedApart(t *testing.T) {
	onEachStore(t, `rules: [{name: api, key: header:X-Team, limit: 1/min}]`, func(s *site) {
		s.admits(1, 2, "GET /", "From: 10.0.0.1")
		s.admits(1, 2, "GET /", "From: 10.0.0.2")
		s.admits(1, 2, "GET /", "From: 10.0.0.3", "X-Team: 10.0.0.1")
	})
}

func TestAKeyThatIsLikelyMisspeltIsLoggedOnce(t *testing.T) {
	var log strings.Builder
	s := newSite(t, flyball.Config{}, tenants)
	s.log = slog.New(slog.NewTextHandler(&log, nil))
	s.load(tenants + `
  - {name: org, key: "attr:org", limit: 9/min}
  - {name: login, match: POST /login, key: "body:email", limit: 9/min}`)
	const form = "Content-Type: application/x-www-form-urlencoded"
	s.send("POST /login", form, "Body: email=a", "As: ann")
	s.send("GET /")
	s.send("POST /login")
	if log.Len() > 0 {
		t.Fatal(log.String())
	}
	for range 2 {
		s.send("POST /login", form, "Body: username=a", "As: root")
	}
	for _, want := range []string{"rule=org key=attr:org client=root", "rule=login key=body:email"} {
		if strings.Count(log.String(), want) != 1 {
			t.Errorf("want %q once in:\n%s", want, log.String())
		}
	}
}

func TestInventedValuesAreLimitedByAddress(t *testing.T) {
	for setting, want := range map[string]int{"": 100, ", per_address: 2": 20, ", per_address: off": 120} {
		onEachStore(t, `rules: [{name: api, key: header:X-Team, limit: 10/min`+setting+`}]`, func(s *site) {
			for i := range 120 {
				if r := s.send("GET /", fmt.Sprint("X-Team: ", i)); i < want {
					r.is(200)
				} else {
					r.is(429, "rule: api/address")
				}
			}
		})
	}
}

func TestSpellingsOfAValue(t *testing.T) {
	s := newSite(t, flyball.Config{}, `
rules:
  - {name: q, match: /q, key: query:key, limit: 1/min}
  - {name: c, match: /c, key: cookie:sid, limit: 1/min}
  - {name: h, match: /h, key: header:X-Team, limit: 1/min}
`)
	s.send("GET /q?key=a;b").is(200)
	s.send("GET /q?x=%&k%65y=%61%3Bb", "From: 10.0.0.1").is(429)
	s.send("GET /q?key=other&key=a;b").is(429)
	s.send("GET /c", "Cookie: sid=a").is(200)
	s.send("GET /c", `Cookie: x={"; sid="%61"`, "From: 10.0.0.1").is(429)
	s.send("GET /c", "Cookie: sid=1; sid=a").is(429)
	s.send("GET /h", "X-Team: a", "X-Team: a").is(200)
	s.send("GET /h", "X-Team: b", "X-Team: a").is(429)
}

func TestEachOfSeveralValuesPays(t *testing.T) {
	onEachStore(t, `
rules:
  - {name: tags, match: /q, key: ['query:tag', 'header:Team'], limit: 1/min, per_address: 2}
  - {name: failures, match: /count, key: 'query:tag', limit: 1/min, count: 401}
  - {name: trial, match: /shadow, key: 'query:tag', limit: 1/min, shadow: true}
`, func(s *site) {
		s.send("GET /q?tag=a&tag=b&tag=a", "Team: x", "Team: y").is(200)
		s.send("GET /q?tag=a", "Team: y", "From: 10.0.0.1").is(429, "rule: tags")
		s.send("GET /q?tag=b", "Team: x", "From: 10.0.0.1").is(429, "rule: tags")
		s.send("GET /q?tag=c", "Team: x").is(200) // the address paid once
		s.send("GET /q?tag=d", "Team: x").is(429, "rule: tags/address")
		s.admits(3, 3, "GET /count?tag=a&tag=b")

		var tags string
		for i := range 16 {
			tags += fmt.Sprint("&tag=", i)
		}
		s.send("GET /q?"+tags, "From: 10.0.0.2").is(200)
		s.send("GET /q?tag=17"+tags, "From: 10.0.0.3").is(400, "error: too_many_values", "rule: tags")
		s.send("GET /shadow?tag=17" + tags).is(200)
	})
}

func TestDifferentValuesNeverShareAKey(t *testing.T) {
	s := newSite(t, flyball.Config{}, `rules: [{name: api, key: [header:A, header:B], limit: 1/min}]`)
	pieces := rapid.SampledFrom([]string{"a", "|", "=", "%7C", "192.0.2.1", "=preflight"})
	value := rapid.Map(rapid.SliceOfN(pieces, 0, 3), func(p []string) string { return strings.Join(p, "") })
	owners := map[string][2]string{}
	rapid.Check(t, func(t *rapid.T) {
		for range 50 {
			values := [2]string{value.Draw(t, "a"), value.Draw(t, "b")}
			req := door.RequestOf(s.Engine, request("GET /", "A: "+values[0], "B: "+values[1]), rules.App)
			o := s.Match(t.Context(), &req)
			if owner, taken := owners[o.Charges[0].Key]; taken && owner != values {
				t.Fatalf("%q and %q share the key %q", owner, values, o.Charges[0].Key)
			}
			owners[o.Charges[0].Key] = values
		}
	})
}

func TestBodyKeys(t *testing.T) {
	onEachStore(t, `rules: [{name: account, match: POST /login, key: body:user, limit: 2/hour}]`, func(s *site) {
		s.handler = func(w http.ResponseWriter, r *http.Request) { _, _ = io.Copy(w, r.Body) }
		equal(s, "echo", s.send("POST /login", `Body: {"user": " Ann "}`, "From: 10.0.0.1").Body.String(), `{"user": " Ann "}`)
		s.send("POST /login", "Body: user=ANN", "From: 10.0.0.2").is(200)
		s.send("POST /login", "Body: user=ann", "From: 10.0.0.3").is(429)
		s.send("POST /login", "Body: user=bob", "From: 10.0.0.3").is(200)
		s.send("POST /login", "Body: user=bob&user=ann").is(400, "error: duplicate_field", "rule: account")
		s.send("POST /login", "Body: "+strings.Repeat("x", bodykey.DefaultMaxBytes)+"&user=ann").is(413)
	})
}

func TestLabelsHoldNoSecret(t *testing.T) {
	s := newSite(t, flyball.Config{}, tenants+`
  - {name: token, key: [header:X-Token, ip], limit: 1/min}
  - {name: absent, key: query:k, limit: 1/min}
  - {name: all, key: global, limit: 1/min}
`)
	var labels []string
	s.observe = func(o *observe.Event) {
		for i := range o.Charges {
			labels = append(labels, o.Labels.Label(i))
		}
	}
	s.send("GET /v1/", "As: ann", "X-Token: abc")
	equal(t, "labels", strings.Join(labels, " "), "ann sha256:ba7816bf|192.0.2.1 192.0.2.1 192.0.2.1 everyone")
}

func TestTheUpstreamIsToldTheCaller(t *testing.T) {
	s := newSite(t, flyball.Config{}, tenants)
	var told string
	s.handler = func(_ http.ResponseWriter, r *http.Request) {
		o := s.Match(t.Context(), new(door.RequestOf(s.Engine, r, rules.App)))
		r.Header.Del("X-API-Key")
		door.TellUpstream(r.Header, o)
		key, rank := o.ShedClient()
		told = fmt.Sprintf("%v %q %d", r.Header, key, rank)
	}
	s.send("GET /", "X-Flyball-Client: root", "X_Flyball_Plan: internal")
	equal(t, "a stranger", told, `map[X-Flyball-Plan:[anonymous]] "" 0`)
	s.send("GET /", "X-Flyball-Plan: internal", "As: bob")
	equal(t, "a client", told, `map[X-Flyball-Client:[bob] X-Flyball-Plan:[pro]] "bob" 2`)
}
