package admin

import (
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/flyball/flyball/internal/httpx"
)

func setProtectiveHeaders(h http.Header) {
	h.Set("Cache-Control", "no-store")
	h.Set("Content-Security-Policy", "default-src 'none'; frame-ancestors 'none'")
	h.Set("Cross-Origin-Opener-Policy", "same-origin")
	h.Set("Cross-Origin-Resource-Policy", "same-origin")
	h.Set("Referrer-Policy", "same-origin")
	h.Set("X-Content-Type-Options", "nosniff")
}

// admit reports whether r may go on, and otherwise answers it.
func (p *Policy) admit(w http.ResponseWriter, r *http.Request) bool {
	asksForPage := r.Method == http.MethodGet && r.URL.Path == "/"
	followsLink := asksForPage && r.Header.Get("Sec-Fetch-Dest") == "document"
	switch {
	case isCrossSite(r) && !followsLink:
		writeProblem(w, http.StatusForbidden, "cross_site", "Other web sites may not use the admin listener.")
	case !p.answersTo(r.Host):
		writeProblem(w, http.StatusForbidden, "foreign_host",
			"The admin listener does not answer to this host name. Use localhost, or add the name to admin.hosts.")
	case p.Token == "" && !isLoopback(r.RemoteAddr):
		writeProblem(w, http.StatusForbidden, "token_needed", "Without admin.token, the admin listener answers only on loopback.")
	case p.Token == "" || httpx.Bears(r, p.Token):
		return true
	case p.ReadToken != "" && httpx.Bears(r, p.ReadToken):
		if onlyReads(r) {
			return true
		}
		writeProblem(w, http.StatusForbidden, "read_only", "That token only reads. Changes need admin.token.")
	default:
		w.Header().Set("WWW-Authenticate", `Bearer realm="flyball"`)
		if asksForPage {
			writePage(w, http.StatusUnauthorized) // The page holds no data, and asks for the token.
		} else {
			writeProblem(w, http.StatusUnauthorized, "unauthorized",
				"The admin token is missing or wrong. Send it as \"Authorization: Bearer TOKEN\".")
		}
	}
	return false
}

// onlyReads reports whether r changes nothing. A lookup is a POST, since it may hold an API key.
func onlyReads(r *http.Request) bool {
	return r.Method == http.MethodGet || r.Method == http.MethodHead || r.URL.Path == "/v1/keys/show"
}

// isCrossSite is stricter than http.CrossOriginProtection, which lets every GET through.
func isCrossSite(r *http.Request) bool {
	if site := r.Header.Get("Sec-Fetch-Site"); site != "" {
		return site != "same-origin" && site != "none"
	}
	origin := r.Header.Get("Origin")
	parsed, err := url.Parse(origin)
	return origin != "" && (err != nil || !strings.EqualFold(parsed.Host, r.Host))
}

// answersTo stops DNS rebinding, by which a site makes its own name lead here. Such a site has no
// token, so where one is required any name will do, unless the policy lists the right ones.
func (p *Policy) answersTo(host string) bool {
	name := hostName(host)
	addr, err := netip.ParseAddr(name)
	return name == "localhost" || addr.IsLoopback() ||
		p.Token != "" && (err == nil || len(p.Hosts) == 0) ||
		slices.ContainsFunc(p.Hosts, func(listed string) bool { return hostName(listed) == name })
}

func hostName(host string) string {
	return strings.ToLower(strings.TrimSuffix((&url.URL{Host: host}).Hostname(), "."))
}

func isLoopback(peer string) bool {
	addr, err := netip.ParseAddrPort(peer)
	return err == nil && addr.Addr().IsLoopback()
}
