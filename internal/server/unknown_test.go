package server

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/flyball/flyball/internal/rules/config"
	"github.com/flyball/flyball/internal/testenv"
	"github.com/flyball/flyball/internal/testenv/e2e"
)

const unknownsPolicy = `
gateway: {listen: "127.0.0.1:0", upstream: %q}
api: {listen: "127.0.0.1:0"}
admin: {listen: "127.0.0.1:0"}
store: memory
trusted_proxies: [127.0.0.1]
clients: {lookup: {url: %q, by_name: true}}
rules:
  - {name: api, limit: 100/min}
  - {name: closed, match: /closed, limit: 0/min}
  - {name: asked, match: /asked, limit: 100/min, cost: "body:rows"}
  - {name: header, match: /header, limit: 100/min, settle: "header:X-Rows"}
  - {name: body, match: /body, limit: 100/min, settle: "json:rows"}
`

// runWithUnknowns starts a server whose lookup fails, and whose upstream states a cost only when the query has one.
func runWithUnknowns(t *testing.T, more string) (server *Server, logged func() string) {
	upstream := serveHTTP(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header()["X-Rows"] = r.URL.Query()["rows"]
		if r.URL.Query().Has("fail") {
			w.WriteHeader(http.StatusBadRequest)
		}
	})
	lookup := serveHTTP(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusInternalServerError) })
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	if err != nil {
		t.Fatal(err)
	}
	policy := fmt.Sprintf(unknownsPolicy, upstream, lookup) + more
	load := func() (*config.File, error) { return config.Parse("flyball.yaml", []byte(policy)) }
	server, err = Open(Options{Load: load, Log: slog.New(slog.NewTextHandler(log, nil))})
	if err != nil {
		t.Fatal(err)
	}
	stopped := make(chan error)
	go func() { stopped <- server.Run(t.Context()) }()
	t.Cleanup(func() {
		if err := errors.Join(<-stopped, log.Close()); err != nil {
			t.Error(err)
		}
	})
	return server, func() string {
		text, _ := os.ReadFile(log.Name())
		return string(text)
	}
}

func TestWhatCannotBeLearnedShowsInTheAnswerTheLogAndAMetric(t *testing.T) {
	const key, garbled = "X-API-Key: new", "X-Forwarded-For: nobody"
	for name, c := range map[string]struct{ path, header, answer, log, metric string }{
		"a client":          {"/", key, "client", "could not be learned", "unlearned_clients_total"},
		"a refused client":  {"/closed", key, "client", "could not be learned", "unlearned_clients_total"},
		"an address":        {"/", garbled, "address", "no address that can be read", "unreadable_addresses_total"},
		"a refused address": {"/closed", garbled, "address", "no address that can be read", "unreadable_addresses_total"},
		"a request's cost":  {"/asked", "A: b", "cost", "did not state its cost", "missing_figures_total"},
		"a header's cost":   {"/header", "A: b", "cost", "did not state its cost", "missing_figures_total"},
		"a body's cost":     {"/body", "A: b", "", "did not state its cost", "missing_figures_total"},
	} {
		t.Run(name, func(t *testing.T) {
			server, logged := runWithUnknowns(t, "")
			counted := func() bool {
				metrics := e2e.Get(t, "http://"+server.Addr("admin")+"/metrics").Body
				return regexp.MustCompile(`(?m)^flyball_` + c.metric + `\S* 1$`).MatchString(metrics)
			}
			if counted() {
				t.Fatal("counted before any request")
			}
			answer := e2e.Get(t, "http://"+server.Addr("gateway")+c.path, c.header)
			if got := answer.Header.Get("X-Flyball-Unknown"); got != c.answer {
				t.Errorf("the answer says %q, want %q", got, c.answer)
			}
			testenv.Eventually(t, "the metric", counted)
			if !strings.Contains(logged(), c.log) {
				t.Errorf("the log lacks %q:\n%s", c.log, logged())
			}
		})
	}
}

func TestEachDoorNamesWhatIsUnknownAndNothingElse(t *testing.T) {
	server, _ := runWithUnknowns(t, "")
	quiet, _ := runWithUnknowns(t, "headers: none")
	gateway, api := "http://"+server.Addr("gateway"), "http://"+server.Addr("api")
	both := []string{"X-API-Key: new", "X-Forwarded-For: nobody"}
	asked := append([]string{"X-Forwarded-Method: GET", "X-Forwarded-Uri: /"}, both...)
	check, err := http.Post(api+"/v1/check", "application/json", strings.NewReader(`{"charges":[{"rule":"api","key":"acme"}]}`))
	if err != nil {
		t.Fatal(err)
	}
	_ = check.Body.Close()
	for name, c := range map[string]struct {
		answer http.Header
		want   string
	}{
		"all three":       {e2e.Get(t, gateway+"/header", both...).Header, "client, address, cost"},
		"forward auth":    {e2e.Get(t, api+"/v1/auth/caddy", asked...).Header, "client, address"},
		"the check API":   {check.Header, "client"},
		"a stranger":      {e2e.Get(t, gateway+"/", "X-Forwarded-For: 192.0.2.1").Header, ""},
		"a stated cost":   {e2e.Get(t, gateway+"/header?rows=3").Header, ""},
		"a cost asked":    {e2e.Get(t, gateway+"/asked?rows=3").Header, ""},
		"a refunded call": {e2e.Get(t, gateway+"/header?fail").Header, ""},
		"headers: none":   {e2e.Get(t, "http://"+quiet.Addr("gateway")+"/header", both...).Header, ""},
	} {
		if got := strings.Join(c.answer["X-Flyball-Unknown"], "|"); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
