package gateway

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/flyball/flyball/internal/httpx/clientaddr"
)

// publishLocations turns the URLs by which an upstream names itself into those by which the client reaches it.
func (p *Proxy) publishLocations(response http.Header, in *http.Request, caller *Caller) {
	if p.preserveHost || in.Host == "" {
		return
	}
	for _, name := range [...]string{"Location", "Content-Location"} {
		for i, location := range response[name] {
			response[name][i] = p.publish(location, publicOrigin(in, caller))
		}
	}
}

// publicOrigin ignores X-Forwarded-Host, which many proxies pass on as the caller wrote it.
func publicOrigin(in *http.Request, caller *Caller) url.URL {
	origin := url.URL{Scheme: "http", Host: in.Host}
	if in.TLS != nil {
		origin.Scheme = "https"
	}
	scheme := strings.ToLower(firstOf(in.Header.Get("X-Forwarded-Proto")))
	if (scheme == "http" || scheme == "https") && caller.Proxies.Trusts(clientaddr.Peer(in.RemoteAddr)) {
		origin.Scheme = scheme
	}
	return origin
}

func firstOf(list string) string {
	first, _, _ := strings.Cut(list, ",")
	return strings.TrimSpace(first)
}

// publish leaves alone what the gateway does not lead to: another host or scheme, or a path outside the upstream's.
// An upstream that heeds X-Forwarded-Proto names itself with the public scheme.
func (p *Proxy) publish(location string, public url.URL) string {
	u, err := url.Parse(location)
	if err != nil || u.Host == "" || u.Scheme != "" && u.Scheme != p.scheme && u.Scheme != public.Scheme {
		return location
	}
	_, afterScheme, _ := strings.Cut(location, "//")
	rest, within := strings.CutPrefix(afterScheme, u.Host+p.basePath)
	if !within || rest != "" && !strings.Contains("/?#", rest[:1]) || p.plainHost(u.Host) != p.plainHost(p.host) {
		return location
	}
	return public.String() + rest
}

func (p *Proxy) plainHost(host string) string {
	usualPort := ":80"
	if p.scheme == "https" {
		usualPort = ":443"
	}
	return strings.ToLower(strings.TrimSuffix(host, usualPort))
}
