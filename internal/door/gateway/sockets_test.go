package gateway

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/flyball/flyball/internal/door/gateway/http1"
	"github.com/flyball/flyball/internal/httpx"
	"github.com/flyball/flyball/internal/rules/config"
	"github.com/flyball/flyball/internal/testenv"
)

func TestIdleUpstreamConnectionsGiveWay(t *testing.T) {
	target, _ := url.Parse(serveUpstream(t, func(w http.ResponseWriter, r *http.Request) {
		w.(http.Flusher).Flush()
		if r.URL.Path == "/stream" {
			<-r.Context().Done()
		}
	}))
	bound := &sockets{max: 1}
	proxy := NewProxy(Upstream{URL: target, sockets: bound}, slog.New(slog.DiscardHandler))
	bound.closeIdle = proxy.closeIdle
	lean := func(path string) (*http.Response, error) {
		return proxy.http1.Do(t.Context(), &http1.Request{Method: http.MethodGet, Target: path, Host: "a"})
	}
	netHTTP := func(path string) (*http.Response, error) {
		r, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, target.String()+path, nil)
		return proxy.http2.RoundTrip(r)
	}
	for _, send := range []func(string) (*http.Response, error){lean, netHTTP, lean} {
		var response *http.Response
		testenv.Eventually(t, "a connection", func() bool { // net/http closes one on another goroutine.
			var err error
			response, err = send("/")
			return err == nil
		})
		readAll(t, response.Body)
		_ = response.Body.Close()
	}
	stream, err := lean("/stream")
	if err != nil {
		t.Fatal(err)
	}
	if _, err := netHTTP("/"); err == nil || !strings.Contains(err.Error(), errNoSocket.Error()) {
		t.Errorf("past the bound: %v", err)
	}
	_ = stream.Body.Close()
	if open := bound.open.Load(); open != 0 {
		t.Errorf("%d are still counted", open)
	}
}

func TestIdleConnectionsOfCallsToAnLLMGiveWayToo(t *testing.T) {
	g := New(nil, 1, slog.New(slog.DiscardHandler))
	file, err := config.Parse("", []byte(`{gateway: {listen: ":0", upstream: "`+serveUpstream(t, drain)+`"}, rules: []}`))
	if err != nil {
		t.Fatal(err)
	}
	commit, err := g.Prepare(file)
	if err != nil {
		t.Fatal(err)
	}
	commit()
	for _, caller := range []Caller{{callsLLM: true}, {}} {
		proxy := g.upstreams.Load().fallback.proxyFor(caller)
		defer proxy.Close()
		r := httptest.NewRequest(http.MethodGet, "/", nil)
		if failure := proxy.Forward(httpx.NewWriter(httptest.NewRecorder()), r, caller); failure != nil {
			t.Errorf("got %+v", failure)
		}
	}
}
