package admin_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"

	"github.com/flyball/flyball/internal/door/admin"
)

const gatewayOfAcme = `
gateway: {listen: "127.0.0.1:0", upstream: "http://127.0.0.1:9"}
store: memory
plans: [anonymous, free]
clients: {file: clients.yaml}
`

func TestTheVerdictForetellsTheNextRequest(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	algorithms := []string{"token_bucket", "fixed_window", "sliding_counter", "sliding_log"}
	for range 40 {
		rule := fmt.Sprintf("{name: r, limit: %d/24h, cost: %d, algorithm: %s}",
			1+random.IntN(20), 1+random.IntN(8), algorithms[random.IntN(len(algorithms))])
		f := newFixtureOf(t, gatewayOfAcme+"rules: ["+rule+"]")
		for n := range 22 {
			report := f.act("show", admin.KeyRequest{Client: "acme"})
			if refused := f.send(1, "/", asAcme) == 0; report.Limited != refused {
				t.Fatalf("%s: request %d was refused: %v, but: %s", rule, n, refused, report.Verdict)
			}
		}
	}
}

func TestVerdictsNameTheCause(t *testing.T) {
	for _, c := range []struct {
		rule     string
		requests int
		want     string
	}{
		{"limit: 5000/month, cost: 2000", 2, "Limited by r: 1,000 of its allowance is left, and a request costs at least 2,000."},
		{"limit: 5/month, cost: 6", 0, "costs more than the limit ever allows"},
		{"limit: $1/month, cost: $0.40", 2, "$0.20 of its allowance is left, and a request costs at least $0.40"},
		{"limit: 12/month, cost: {/export: 10, default: 1}", 3, "Limited by r on some routes: requests that cost more than 9 are refused"},
		{"limit: 12/month, cost: {/export: 10, default: 1}", 2, "Not limited now."},
		{"limit: 12/month, cost: items", 2, "It depends on what the next request costs: r has 10 left."},
		{"limit: 2/month, cost: items", 2, "Limited by r: its allowance is spent."},
		{"limit: 1/hour, algorithm: leaky_bucket, queue: 2", 0, "Not limited now."},
	} {
		f := newFixtureOf(t, gatewayOfAcme+"rules: [{name: r, "+c.rule+"}]")
		f.send(c.requests, "/", asAcme)
		wantAll(t, f.act("show", admin.KeyRequest{Client: "acme"}).Verdict, c.want)
	}
}

func TestAStrangerIsNotTakenForAClient(t *testing.T) {
	f := newFixtureOf(t, gatewayOfAcme+"rules: [{name: r, limit: 5/day}]")
	for _, text := range []string{"ACME", "acm", "amce"} {
		report := f.act("show", admin.KeyRequest{Client: text})
		if !report.Unknown || len(report.Rules) > 0 || !strings.Contains(report.Verdict, "Did you mean acme?") {
			t.Errorf("%s: %+v", text, report)
		}
		for action, more := range map[string]string{"reset": "", "ban": `,"for":"1h"`, "override": `,"for":"1h","limit":"9/day"`} {
			w := f.do(http.MethodPost, "/v1/keys/"+action, `{"client":"`+text+`"`+more+`}`)
			if w.Code != http.StatusBadRequest || !strings.Contains(w.Body.String(), "you meant acme") {
				t.Errorf("%s %s: %d %s", action, text, w.Code, w.Body)
			}
		}
	}
	wantAll(t, f.get("/v1/keys"), `"total":0`)
}

func TestAKeyThatHasYetToCallCanBeBanned(t *testing.T) {
	f := newFixture(t)
	f.act("ban", admin.KeyRequest{Client: "hunter2", For: "1h"})
	if f.send(1, "/web/", "X-Session: hunter2") != 0 {
		t.Error("the ban missed")
	}
}

func TestWhatPeoplePasteIsUnderstood(t *testing.T) {
	f := newFixture(t)
	for text, want := range map[string]string{
		"Bearer " + acmeKey: "acme", "authorization: bearer  " + acmeKey: "acme", "X-API-Key: " + acmeKey: "acme",
		"192.0.2.1:443": "192.0.2.1", "192.0.2.1/32": "192.0.2.1", "[2001:db8::1]:443": "2001:db8::/64", "2001:db8::/64": "2001:db8::/64",
	} {
		if got := f.act("show", admin.KeyRequest{Client: text}).Client; got != want {
			t.Errorf("%q is taken for %s", text, got)
		}
	}
	for _, network := range []string{"192.0.2.0/24", "2001:db8::/48"} {
		w := f.do(http.MethodPost, "/v1/keys/ban", `{"client":"`+network+`","for":"1h"}`)
		wantAll(t, w.Body.String(), "bad_request", "range of addresses")
	}
}

func TestARuleKeyedOnAuthorizationKeepsTheScheme(t *testing.T) {
	f := newFixtureOf(t, gatewayOfAcme+`rules: [{name: r, key: "header:Authorization", limit: 1/day}]`)
	f.send(1, "/", "Authorization: Bearer abc")
	if report := f.act("show", admin.KeyRequest{Client: "Authorization: Bearer abc"}); !report.Limited {
		t.Error(report)
	}
}

func TestAShortKeyThatIsRevokedStaysHidden(t *testing.T) {
	const revoked = "k-91fz"
	f := newFixtureOf(t, gatewayOfAcme+`rules: [{name: r, limit: 5/day}, {name: org, key: "attr:org", limit: 9/day}]`)
	f.send(1, "/", asAcme)
	f.send(1, "/", "X-API-Key: "+revoked)
	shown := ""
	for _, action := range []string{"show", "reset", "unban", "ban", "show"} {
		more := map[string]string{"ban": `,"for":"1h"`}[action]
		shown += f.do(http.MethodPost, "/v1/keys/"+action, `{"client":"`+revoked+`"`+more+`}`).Body.String()
	}
	if shown += f.log.String() + f.get("/v1/keys"); strings.Contains(shown, revoked) {
		t.Error(shown)
	}
	if name := f.act("show", admin.KeyRequest{Client: "initech"}).Client; name != "initech" {
		t.Errorf("an organisation that has called is shown as %s", name)
	}
}
