package gateway

import (
	"cmp"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/flyball/flyball/internal/cost/llm"
	"github.com/flyball/flyball/internal/door"
	"github.com/flyball/flyball/internal/door/gateway/http1"
	"github.com/flyball/flyball/internal/door/gateway/shed"
	"github.com/flyball/flyball/internal/httpx/clientaddr"
	"github.com/flyball/flyball/internal/observe"
	"github.com/flyball/flyball/internal/rules/route"
)

// A Caller is what a Proxy needs to know about a request.
type Caller struct {
	Addr     netip.Addr          // It is the client's, past any trusted proxies.
	Proxies  clientaddr.Resolver // Their forwarding headers stand.
	Identity door.Identity

	headers  *headerSetter
	callsLLM bool
	report   *observe.Upstream // It is told how the upstream answers, and may be nil.
	call     *llm.Call         // It is nil unless a rule has read one.

	HoldsSlots bool
	Permit     *shed.Permit // It is given back when the response begins, and may be nil.
}

// isForwardable reports false for a request such as CONNECT, whose target no rule could match.
// HTTP/2 lets any method through, and a space, at which an HTTP/1 upstream would end a path that the rules read whole.
func isForwardable(r *http.Request) bool {
	isPath := r.URL.Opaque == "" && (r.URL.Path == "" || r.URL.Path[0] == '/')
	isMethod := r.Method != http.MethodConnect && httpguts.ValidHeaderFieldName(r.Method)
	return isPath && isMethod && !strings.Contains(r.RequestURI, " ")
}

// rewrite makes the request that the upstream gets, over any protocol.
func (x *exchange) rewrite() {
	host := x.proxy.hostFor(x.in)
	target := x.proxy.targetOf(x.in, host)
	x.out = http1.Request{Method: x.in.Method, Target: target.RequestURI(), Host: host, Listener: x, Vigil: x.caller.HoldsSlots}
	x.out.Header = appendHeader(x.room[:0], x.in, &x.caller)
	x.rewriteBody()
}

func (p *Proxy) hostFor(in *http.Request) string {
	if p.preserveHost && in.Host != "" {
		return in.Host
	}
	return p.host
}

// targetOf returns the upstream's URL with the very bytes of in's path and query, which net/url would clean and escape.
func (p *Proxy) targetOf(in *http.Request, host string) url.URL {
	path := p.basePath + cmp.Or(route.PathOf(in.URL), "/")
	target := url.URL{Scheme: p.scheme, Host: p.host, Opaque: path, RawQuery: in.URL.RawQuery, ForceQuery: in.URL.ForceQuery}
	if strings.HasPrefix(path, "//") { // Opaque would take it for a host.
		target.Opaque, target.RawPath = "", path
		target.Path, _ = url.PathUnescape(path)
		if target.EscapedPath() != path {
			target.Opaque = "//" + host + path
		}
	}
	return target
}

func field(name, value string) http1.Field { return http1.Field{Name: name, Value: value} }

// appendHeader adds our own fields after it has sifted the client's, so that "Connection: NAME" cannot remove them.
func appendHeader(out []http1.Field, in *http.Request, caller *Caller) []http1.Field {
	peer := clientaddr.Peer(in.RemoteAddr)
	viaProxy := caller.Proxies.Trusts(peer)
	hops := hopByHopIn(in.Header)
	for name, values := range in.Header {
		switch {
		case name == "Te" && httpguts.HeaderValuesContainsToken(values, "trailers"):
			out = append(out, field(name, "trailers"))
		case name == "Upgrade" && isWebSocket(in.Header):
			out = append(out, field("Connection", "Upgrade"), field(name, values[0]))
		case name == "Forwarded" && viaProxy || !hops.has(name) && !isReplaced(name) && !isForged(name, viaProxy):
			for _, value := range values {
				out = append(out, field(name, value))
			}
		}
	}
	for name, value := range caller.Identity.Fields() {
		out = append(out, field(name, value))
	}
	out = appendForwarded(out, in, peer, viaProxy, caller.Addr)
	return caller.headers.apply(out)
}

// isReplaced reports whether a field tells the way that a request came, which we tell anew.
func isReplaced(name string) bool {
	switch name {
	case "Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto", "X-Real-Ip":
		return true
	}
	return false
}

func appendForwarded(out []http1.Field, in *http.Request, peer netip.Addr, viaProxy bool, clientAddr netip.Addr) []http1.Field {
	chain := peer.String()
	client, host, proto := chain, in.Host, "http"
	if clientAddr != peer && clientAddr.IsValid() {
		client = clientAddr.String()
	}
	if in.TLS != nil {
		proto = "https"
	}
	if viaProxy {
		if before := in.Header["X-Forwarded-For"]; len(before) > 0 {
			chain = strings.Join(before, ", ") + ", " + chain
		}
		host = cmp.Or(in.Header.Get("X-Forwarded-Host"), host)
		proto = cmp.Or(in.Header.Get("X-Forwarded-Proto"), proto)
	}
	return append(out,
		field("X-Forwarded-For", chain), field("X-Forwarded-Host", host), field("X-Forwarded-Proto", proto), field("X-Real-Ip", client))
}

// isForged reports whether a header, by its canonical name, claims what only we or a trusted proxy can know.
// CGI, WSGI and Rack read an underscore as a hyphen, and PHP a dot too, so those spellings never pass.
func isForged(name string, viaProxy bool) bool {
	if strings.ContainsAny(name, "_.") {
		name, viaProxy = http.CanonicalHeaderKey(asHyphens.Replace(name)), false
	}
	switch {
	case strings.HasPrefix(name, "X-Flyball-"):
		return true
	case viaProxy:
		return false
	}
	// Symfony and IIS would route by the last two, where the rules went by the path.
	return strings.HasPrefix(name, "X-Forwarded-") || name == "X-Real-Ip" || name == "X-Original-Url" || name == "X-Rewrite-Url"
}

var asHyphens = strings.NewReplacer("_", "-", ".", "-")
