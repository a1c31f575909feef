package rules_test

import (
	"fmt"
	"math"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/internal/door"
	"github.com/flyball/flyball/internal/observe"
	"github.com/flyball/flyball/internal/rules"
)

func TestNoSpellingEscapes(t *testing.T) {
	onEachStore(t, `rules: [{name: login, match: /api/login, limit: 1/min}, {name: drop, match: DELETE /a, limit: 0/min}]`, func(s *site) {
		s.send("POST /api/login").is(200, "RateLimit-Limit: 1", "RateLimit-Remaining: 0")
		for _, path := range []string{"/api//login", "/api/login/", "/api/x/../login", "/API/Login", "/api%2flogin", "/api/login;x?y"} {
			s.send("POST "+path).is(429, "rule: login", "Retry-After: 60")
		}
		s.send("POST /a").is(200, "RateLimit-Limit: ")
		s.send("POST /a", "X-HTTP-Method-Override: delete").is(429)
		s.send("POST /a?_method=DELETE").is(429)
		s.send("POST /a", "X-HTTP-Method-Override: GET", "X-HTTP-Method-Override: DELETE").is(429)
		s.send(`GET //a;b/%2541/c%2Fd\e/%20f//./../g.h`).is(400, "error: ambiguous_path")
	})
}

func TestSkipAndExceptNeedEveryReading(t *testing.T) {
	onEachStore(t, "skip: [/health]\nrules: [{name: all, except: /static/, limit: 1/min}]", func(s *site) {
		s.admits(1, 2, "GET /")
		s.admits(3, 3, "GET /health")
		s.admits(3, 3, "GET /static/app.js")
		for _, path := range []string{"/files/../health", "/HEALTH", "/static/../api", "/static/%2e%2e%2fapi"} {
			s.send("GET " + path).is(429)
		}
	})
}

func TestWildcards(t *testing.T) {
	onEachStore(t, `
rules:
  - {name: users, match: "/users/{id}", limit: 2/min}
  - {name: each, match: [/files/, "/files/{id}", "/v2/{x}/{id}"], key: path:id, limit: 1/min}
`, func(s *site) {
		s.send("GET /users/1").is(200)
		s.send("GET /users/2").is(200)
		s.send("GET /users/3").is(429)
		s.send("GET /files/a").is(200)
		s.send("GET /v2/y/%41/", "From: 10.0.0.1").is(429)
		s.send("GET /files/b").is(200)
	})
}

func TestConditions(t *testing.T) {
	onEachStore(t, tenants+`
  - {name: bots, when: {headers: {User-Agent: ["*bot*", curl/*.0]}}, limit: 0/min}
  - {name: one, when: {headers: {X-Tenant: [One, Uno], X-Beta: "*"}}, limit: 2/min}
  - {name: free, match: /export, when: {plans: free}, limit: 0/min}
`, func(s *site) {
		s.send("GET /", "User-Agent: GoogleBot/2").is(429, "rule: bots")
		s.send("GET /", "User-Agent: curl/8.0").is(429)
		s.send("GET /", "User-Agent: curl/8.1").is(200)
		s.send("GET /", "X-Tenant: one").is(200, "RateLimit-Limit: ")
		s.send("GET /", "X-Tenant: two", "X-Tenant: UNO", "X-Tenant: one", "X-Beta: 1").is(200, "RateLimit-Remaining: 1")
		s.send("GET /export", "As: ann").is(429, "rule: free")
		s.send("GET /export", "As: bob").is(200)
	})
}

func TestCostsByRoute(t *testing.T) {
	onEachStore(t, `
rules:
  - {name: api, limit: 100/min, cost: {/v1/: 2, POST /v1/search: 5, /free/: 0, /huge: 101}}
`, func(s *site) {
		s.send("GET /").is(200, "RateLimit-Remaining: 99")
		s.send("POST /v1/Search/").is(200, "RateLimit-Remaining: 94")
		s.send("GET /v1/search").is(200, "RateLimit-Remaining: 92")
		s.send("GET /free/a").is(200, "RateLimit-Remaining: 92")
		s.send("GET /free/../a").is(200, "RateLimit-Remaining: 91")
		s.send("GET /huge").is(429, "error: cost_exceeds_limit", "Retry-After: ")
	})
}

func TestARefusalCostsNothing(t *testing.T) {
	onEachStore(t, `rules: [{name: api, limit: 10/min, cost: {/7: 7, /4: 4, /m: 1000000, /3: 3}}]`, func(s *site) {
		s.send("GET /7").is(200)
		s.send("GET /4").is(429)
		s.send("GET /m").is(429)
		s.send("GET /3").is(200)
	})
}

func TestOrganisationAndUser(t *testing.T) {
	org, user := "\n  - {name: org, key: attr:org, limit: 10/min}", "\n  - {name: user, limit: 2/min}"
	for _, order := range []string{org + user, user + org} {
		onEachStore(t, tenants+order, func(s *site) {
			s.admits(2, 20, "GET /", "As: ann")
			s.admits(2, 2, "GET /", "As: bob")
			equal(s, "left to the organisation", s.standing("acme", "org").Remaining, 6)
		})
	}
}

func TestTheLongestWaitBinds(t *testing.T) {
	onEachStore(t, `rules: [{name: minute, limit: 2/min}, {name: hour, limit: 2/hour}]`, func(s *site) {
		s.admits(2, 2, "GET /")
		s.send("GET /").is(429, "rule: hour", "Retry-After: 1800", "RateLimit-Reset: 1800")
	})
}

func TestLayers(t *testing.T) {
	onEachStore(t, `
gateway: {listen: ":0", upstream: "http://127.0.0.1:1"}
rules:
  - {name: edge, match: /e, limit: 3/min}
  - {name: app, at: app, match: /a, limit: 2/min}
  - {name: counted, match: /c, limit: 0/min, count: 401}
`, func(s *site) {
		s.door = rules.Gateway
		s.handler = func(w http.ResponseWriter, r *http.Request) {
			door.Serve(s.Engine, w, new(door.RequestOf(s.Engine, r, rules.App)), http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
		}
		s.admits(3, 9, "GET /e")
		s.admits(2, 9, "GET /a")
		s.admits(0, 1, "GET /c")
		s.door = rules.ForwardAuth
		s.admits(1, 1, "GET /c")
	})
}

func TestExemptAndBlock(t *testing.T) {
	s := newSite(t, flyball.Config{}, `
trusted_proxies: 127.0.0.1
exempt: [10.0.0.0/8, 198.51.100.7]
block: [10.9.0.0/16, 198.51.100.0/24]
skip: /health
rules: [{name: all, limit: 1/min}]
`)
	s.admits(3, 3, "GET /", "From: 10.1.1.1")
	s.send("GET /", "From: 198.51.100.7").is(200)
	s.send("GET /health", "From: 10.9.0.1").is(403, "error: blocked")
	s.send("GET /", "From: 127.0.0.1", "X-Forwarded-For: 10.1.1.1, 198.51.100.8").is(403)
	s.admits(1, 3, "GET /", "X-Forwarded-For: 10.1.1.1")
}

func TestShadowNeverRefuses(t *testing.T) {
	onEachStore(t, `
rules:
  - {name: trial, limit: 10/min, shadow: true, ban: {after: 3, for: 1h}}
  - {name: queue, limit: 1/hour, algorithm: leaky_bucket, queue: 500, shadow: true}
  - {name: body, key: body:user, limit: 1/min, shadow: true}
  - {name: real, limit: 100/min}
`, func(s *site) {
		wouldRefuse := 0
		s.observe = func(o *observe.Event) {
			if o.Charges[0].Verdict == observe.ShadowRefused {
				wouldRefuse++
			}
		}
		for i := range 100 {
			s.send("POST /", "Body: user=a&user=b").is(200, "RateLimit-Limit: 100", fmt.Sprint("RateLimit-Remaining: ", 99-i))
		}
		equal(s, "would-be refusals", wouldRefuse, 90)
		s.wait(time.Minute)
		s.send("GET /").is(200)
		equal(s, "with those of the would-be ban", wouldRefuse, 91)
	})
}

func TestShadowRulesNeverCrowdOutRealOnes(t *testing.T) {
	var policy strings.Builder
	for i := range flyball.MaxCharges {
		fmt.Fprintf(&policy, "\n  - {name: s%d, match: /a, limit: 1/min, shadow: true}", i)
	}
	s := newSite(t, flyball.Config{}, "rules:\n  - {name: real, limit: 1/min}"+policy.String())
	s.send("GET /a").is(200)
	s.send("GET /a").is(429)
}

func TestReloadKeepsWhatWasSpent(t *testing.T) {
	onEachStore(t, `rules: [{name: api, limit: 100/min}]`, func(s *site) {
		s.admits(50, 50, "GET /")
		s.load(`rules: [{name: api, limit: 10/min}]`)
		s.send("GET /").is(429, "RateLimit-Remaining: 0")
		s.load(`rules: [{name: new, match: /x, limit: 1/s}, {name: api, limit: 200/min}]`)
		s.send("GET /").is(200, "RateLimit-Remaining: 149")
	})
}

func TestCalendarQuota(t *testing.T) {
	onEachStore(t, `
rules:
  - {name: monthly, match: /m, limit: 1/month}
  - {name: daily, match: /d, limit: 1/day, timezone: Asia/Tokyo}
`, func(s *site) {
		s.admits(1, 2, "GET /d")
		s.send("GET /d").is(429, "Retry-After: 10800")
		s.wait(12*time.Hour - time.Second)
		s.admits(1, 2, "GET /m")
		s.send("GET /m").is(429, "Retry-After: 1")
		s.wait(time.Second)
		s.send("GET /m").is(200)
	})
}

func TestCORS(t *testing.T) {
	s := newSite(t, flyball.Config{}, "cors: {origins: https://app.example, credentials: true}\nrules: [{name: api, limit: 1/min}]")
	const origin = "Origin: https://app.example"
	preflight := []string{origin, "Access-Control-Request-Method: PUT", "Access-Control-Request-Headers: x-api-key"}
	s.send("OPTIONS /", preflight...).is(200, "Access-Control-Allow-Methods: ") // the handler's to answer
	s.send("PUT /", origin).is(200)
	s.send("OPTIONS /", preflight...).is(204, "Access-Control-Allow-Methods: PUT", "Access-Control-Allow-Headers: x-api-key")
	refused := s.send("PUT /", origin)
	refused.is(429, "Access-Control-Allow-Origin: https://app.example", "Access-Control-Allow-Credentials: true", "Vary: Origin")
	if exposed := refused.Header().Get("Access-Control-Expose-Headers"); !strings.Contains(exposed, "Retry-After") {
		t.Errorf("exposed only %q", exposed)
	}
	s.send("OPTIONS /", append(preflight, "Body: a call in disguise")...).is(429)
	s.send("PUT /", "Origin: https://evil.example").is(429, "Access-Control-Allow-Origin: ")
	s.send("OPTIONS /", "Origin: https://evil.example", preflight[1]).is(429)
}

func TestDecidingDoesNotAllocate(t *testing.T) {
	s := newSite(t, flyball.Config{}, tenants+"  - {name: org, key: attr:org, except: /x, limit: 1000/s, cost: {/v1/a: 2}}")
	req := door.RequestOf(s.Engine, request("GET /v1/a.json", "As: root"), rules.App)
	var verdict observe.Verdict
	s.observe = func(event *observe.Event) { verdict = event.Verdict }
	// Under the race detector a pool drops a quarter of what it is given, so the least of many runs counts.
	least := math.Inf(1)
	for range 100 {
		least = min(least, testing.AllocsPerRun(1, func() { s.Begin(t.Context(), &req).End(rules.Ending{}) }))
	}
	equal(t, "allocations", least, 0)
	equal(t, "verdict", verdict, observe.Allowed)
}

func TestTooManyLimitsGetAClearAnswer(t *testing.T) {
	var policy strings.Builder
	for i := range flyball.MaxCharges {
		fmt.Fprintf(&policy, "\n  - {name: r%d, limit: 9/min}", i)
	}
	s := newSite(t, flyball.Config{}, "rules:\n  - {name: more, when: {headers: {Team: '*'}}, limit: 1/min}"+policy.String())
	s.send("GET /", "Team: a").is(400, "error: too_many_limits")
	s.send("GET /").is(200, "RateLimit-Remaining: 8")
}

func TestExceptSparesAFileNamedLikeARoute(t *testing.T) {
	s := newSite(t, flyball.Config{}, "rules: [{name: login, match: /login, except: /login.css, limit: 0/min}]")
	s.send("GET /login.json").is(429)
	s.send("GET /login.css").is(200)
}

func TestUnusualPathsPass(t *testing.T) {
	s := newSite(t, flyball.Config{}, "rules: [{name: login, match: /login, limit: 0/min}]")
	for _, path := range []string{
		"/files/100%25%20sure.pdf", "/v1/projects/group%2Fproject/files/src%2F.env%2Eexample/raw", "/@scope%2fname/-/name-1.0.tgz",
		"/odata/Users('DOMAIN%5Cann')/Photo;v=2", "/web/2020/https://example.com/a/../b;jsessionid=1", "/wiki/Caf%C3%A9_%E2%80%93_AC%2FDC",
		"/img/w=1;h=2/https%3A%2F%2Fexample.com%2F..%2Fa%2520b%20.png", "/blob/C:%5CUsers%5CAnn%20B%5C..%5C50%25%3B%20x.txt",
		"/login-help", "/logins", "/login/help", "/.well-known/login", "/docs/login.html",
	} {
		s.send("GET " + path).is(200)
	}
}

func TestAnUnknownPlanMeetsTheRulesForDefault(t *testing.T) {
	s := newSite(t, flyball.Config{}, `
plans: [anonymous, free, pro, internal]
rules: [{name: others, when: {plans: default}, limit: 1/min}]
`)
	for plan, want := range map[string]int{"gold": 1, "": 1, "pro": 0} {
		o := s.Match(t.Context(), &rules.Request{Door: rules.App, Method: "GET", Path: "/", Client: new(s.Vouched("eve", plan, nil))})
		equal(t, "charges on the plan "+plan, len(o.Charges), want)
	}
}
