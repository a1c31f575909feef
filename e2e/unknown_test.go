package e2e_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/flyball/flyball/internal/testenv"
	"github.com/flyball/flyball/internal/testenv/e2e"
)

func TestRealProxiesPassOnWhatIsUnknown(t *testing.T) {
	app := httptest.NewServer(http.HandlerFunc(describeToApplication))
	defer app.Close()
	for name, proxy := range shippedProxies {
		t.Run(name, func(t *testing.T) {
			server := e2e.ServePolicy(t, fmt.Sprintf(`
api: {listen: "127.0.0.1:0", token: %s}
clients: {lookup: {url: "http://%s"}}
rules: [{name: api, limit: 100/min}, {name: closed, match: /closed, limit: 0/min}]`, forwardAuthToken, testenv.FreeAddr(t)))
			url := proxy.start(t, server.API, app.Listener.Addr().String())
			unknown := func(path string, headers ...string) string {
				return fmt.Sprint(e2e.Get(t, url+path, headers...).Header["X-Flyball-Unknown"])
			}
			if got := unknown("/"); got != "[]" {
				t.Errorf("a stranger: got %s", got)
			}
			if got := unknown("/closed", "X-API-Key: new"); got != "[client]" {
				t.Errorf("a refusal: got %s", got)
			}
			if got := unknown("/", "X-API-Key: new"); proxy.headersOnSuccess && got != "[client]" {
				t.Errorf("an admission: got %s", got)
			}
		})
	}
}
