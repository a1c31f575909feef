package gateway

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"reflect"
	"strings"
	"testing"

	"github.com/flyball/flyball/internal/httpx/clientaddr"
)

func echoTarget(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.RequestURI) }

func TestTargetArrivesByteForByte(t *testing.T) {
	over(t, allPaths, func(t *testing.T, g *rig) {
		g.serve(t, echoTarget)
		for _, target := range []string{
			"/", "/assets/a%2Fb/?q=1;2", "/a//b/../c/./", "//a/b", "//a%2fb", "/%41%2f%2F", `/a|b{c}"d"^[e]`, "/caf\xc3\xa9",
			"/a?", "/a?x=%zz&&y", "/a?b=2&a=1&b=+", "/a;v=1", "/a#b?c#d", "/a%20b+c", "/a%25b", "/a!b(c)*'", `/a\b`,
		} {
			for _, method := range []string{"GET ", "POST "} {
				if _, got := g.dial(t, method+target+" HTTP/1.1\r\nHost: api.example\r\n\r\n").response(); got != target {
					t.Errorf("sent %s%q, the upstream got %q", method, target, got)
				}
			}
		}
	})
}

func TestTargetForms(t *testing.T) {
	upstream := serveUpstream(t, echoTarget)
	for _, c := range []struct{ base, line, want string }{
		{"/v1/", "GET /a%2Fb?c", "/v1/a%2Fb?c"},
		{"", "GET http://api.example/a%2Fb?c", "/a%2Fb?c"},
		{"", "GET http://api.example", "/"},
		{"", "GET //a|b", "http://api.example//a|b"},
		{"", "GET http:login", "bad_request"},
		{"", "GET *", "bad_request"},
		{"", "CONNECT api.example:443", "bad_request"},
	} {
		g := (&rig{upstream: Upstream{PreserveHost: true}}).start(t, upstream+c.base)
		response, got := g.dial(t, c.line+" HTTP/1.1\r\nHost: api.example\r\n\r\n").response()
		if refused := response.StatusCode == http.StatusBadRequest && strings.Contains(got, c.want); got != c.want && !refused {
			t.Errorf("%s: got %q, want %q", c.line, got, c.want)
		}
	}
}

func TestASpaceInAnHTTP2PathIsRefused(t *testing.T) {
	g := new(rig).start(t, serveUpstream(t, echoTarget))
	response, err := newTransport(true).RoundTrip(&http.Request{Header: http.Header{}, URL: &url.URL{Scheme: "http", Host: g.addr, Opaque: "/login x"}})
	if err != nil {
		t.Fatal(err)
	}
	if got := readAll(t, response.Body); !strings.Contains(got, "bad_request") {
		t.Errorf("got %d %q", response.StatusCode, got)
	}
}

func TestForwardingHeaders(t *testing.T) {
	const request = "GET / HTTP/1.1\r\nHost: api.example\r\nAccept: a\r\nAccept: b\r\nX_Custom: kept\r\n" +
		"X-Forwarded-For: 198.51.100.1\r\nX-Forwarded-For: 203.0.113.9\r\nX-Forwarded-Host: outer.example\r\nX-Forwarded-Proto: https\r\n" +
		"X-Forwarded-Port: 443\r\nForwarded: for=203.0.113.9\r\nX-Real-IP: 192.0.2.1\r\nX_Forwarded_For: 192.0.2.1\r\n" +
		"X-Flyball-Client: boss\r\nx_flyball_plan: internal\r\nX.Flyball.Plan: internal\r\n" +
		"Connection: X-Flyball-Plan, X-Real-IP, X-Hop, Upgrade\r\nX-Hop: 1\r\nUpgrade: h2c\r\n\r\n"
	loopback := clientaddr.New([]netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}, "")
	for name, c := range map[string]struct {
		caller       Caller
		preserveHost bool
		want         http.Header
	}{
		"a stranger": {Caller{}, true, http.Header{
			"X-Forwarded-For": {"127.0.0.1"}, "X-Forwarded-Host": {"api.example"}, "X-Forwarded-Proto": {"http"},
			"X-Real-Ip": {"127.0.0.1"}, "X-Flyball-Plan": {"free"},
		}},
		"a trusted proxy": {Caller{Addr: netip.MustParseAddr("203.0.113.9"), Proxies: loopback}, false, http.Header{
			"X-Forwarded-For": {"198.51.100.1, 203.0.113.9, 127.0.0.1"}, "X-Forwarded-Host": {"outer.example"},
			"X-Forwarded-Proto": {"https"}, "X-Forwarded-Port": {"443"}, "Forwarded": {"for=203.0.113.9"},
			"X-Real-Ip": {"203.0.113.9"}, "X-Flyball-Plan": {"free"},
		}},
	} {
		c.want["Accept"], c.want["X_custom"] = []string{"a", "b"}, []string{"kept"}
		t.Run(name, func(t *testing.T) {
			over(t, allPaths, func(t *testing.T, g *rig) {
				seen := make(chan *http.Request, 1)
				g.caller, g.upstream.PreserveHost = c.caller, c.preserveHost
				g.serve(t, func(_ http.ResponseWriter, r *http.Request) { seen <- r }).dial(t, request).response()
				got, host := await(t, "the request", seen), "api.example"
				if !c.preserveHost {
					host = cmp.Or(g.upstream.URL.Host, "localhost")
				}
				if got.Host != host || !reflect.DeepEqual(got.Header, c.want) {
					t.Errorf("\n got %s %v\nwant %s %v", got.Host, got.Header, host, c.want)
				}
			})
		})
	}
}

func TestOtherRequestTrailersAreNeitherSentNorAnnounced(t *testing.T) {
	over(t, allPaths, func(t *testing.T, g *rig) {
		g.serve(t, func(w http.ResponseWriter, r *http.Request) {
			_, _ = fmt.Fprint(w, readAll(t, r.Body), r.Trailer)
		})
		const request = "POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\nTrailer: X-Flyball-Plan\r\n\r\n" +
			"4\r\nbody\r\n0\r\nX-Flyball-Plan: internal\r\nX-Api-Key: unannounced\r\n\r\n"
		if _, got := g.dial(t, request).response(); got != "bodymap[]" {
			t.Errorf("the upstream got %s", got)
		}
	})
}
