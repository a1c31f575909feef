package rules_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/internal/rules"
	"github.com/flyball/flyball/internal/testenv/browser"
)

func TestAPageOfAnotherOriginReadsItsRefusal(t *testing.T) {
	page := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<!doctype html>") }))
	defer page.Close()
	s := newSite(t, flyball.Config{}, fmt.Sprintf("cors: {origins: %q}\nrules: [{name: api, limit: 2/min}]", page.URL))
	s.handler = func(w http.ResponseWriter, _ *http.Request, _ *rules.Outcome) {
		w.Header().Set("Access-Control-Allow-Origin", page.URL)
		w.Header().Set("Access-Control-Allow-Headers", "X-API-Key")
		w.Header().Set("Access-Control-Max-Age", "0")
	}
	api := httptest.NewServer(s)
	defer api.Close()

	tab := browser.Open(t, page.URL)
	browser.Eval[bool](tab, fmt.Sprintf(`!!(async () => {
		const seen = [];
		for (let i = 0; i < 4; i++) {
			seen.push(await fetch(%q, {headers: {"X-API-Key": "k"}}).then(
				r => r.status + " " + r.headers.get("RateLimit-Remaining") + " " + r.headers.get("Retry-After"), String));
		}
		document.title = seen.join(", ");
	})()`, api.URL))
	tab.WaitFor(`document.title != ""`)
	equal(t, "the page saw", browser.Eval[string](tab, "document.title"), "200 1 null, 200 0 null, 429 0 30, 429 0 30")
}
