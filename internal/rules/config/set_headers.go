package config

import (
	"errors"
	"log/slog"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// SetHeaders are headers that the gateway puts on each request to one upstream. An empty value removes its header.
type SetHeaders map[HeaderName]HeaderValue

// A HeaderValue may be a credential, so it prints and logs as asterisks. Convert it to a string to use it.
type HeaderValue string

// UnmarshalText drops the line end that a secret often brings from its file. Its error does not show the text.
func (v *HeaderValue) UnmarshalText(text []byte) error {
	*v = HeaderValue(strings.TrimSpace(string(text)))
	if !httpguts.ValidHeaderFieldValue(string(*v)) {
		return errors.New("holds a line break or another control character")
	}
	return nil
}

func (HeaderValue) String() string { return "***" }

// LogValue hides the value from slog.
func (v HeaderValue) LogValue() slog.Value { return slog.StringValue(v.String()) }

var (
	credentialName  = regexp.MustCompile(`(?i)auth|key|token|secret|passw|credential|signature|cookie|session`)
	credentialValue = regexp.MustCompile(`(?i)^(bearer|basic) `)
)

// Credentials returns, in order, the names of the headers that seem to be set to a secret.
func (s SetHeaders) Credentials() []HeaderName {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s)), func(name HeaderName) bool {
		return s[name] == "" || !credentialName.MatchString(string(name)) && !credentialValue.MatchString(string(s[name]))
	})
}

// SetsCredential reports whether any upstream is handed a credential.
func (g *Gateway) SetsCredential() bool {
	return slices.ContainsFunc(g.AllUpstreams(), func(u Upstream) bool { return len(u.SetHeaders.Credentials()) > 0 })
}

// gatewaysOwn are the headers that frame a request, or that the gateway's work rests on.
var gatewaysOwn = []HeaderName{
	"Host", "Connection", "Content-Length", "Transfer-Encoding", "Te", "Trailer", "Upgrade", "Keep-Alive", "Expect",
	"Accept-Encoding", "Content-Encoding",
}

func (f *File) validateSetHeaders(top place) {
	g, p := f.Gateway, top.at("gateway")
	if g == nil {
		return
	}
	if g.SetHeaders != nil && g.Upstream == nil {
		p.at("set_headers").errorf("is only for upstream, so that one vendor's key never goes to another: give each of upstreams its own")
	}
	g.SetHeaders.validate(p, g.PreserveHost)
	for i, upstream := range g.Upstreams {
		upstream.SetHeaders.validate(p.at("upstreams").index(i), upstream.PreserveHost)
	}
	if g.SetsCredential() && f.Clients.Required == nil {
		top.at("clients").at("required").errorf(
			"is missing, and set_headers lends your credential to callers: " +
				"write true to serve only known clients, or false to serve anyone")
	}
}

// validate checks the headers, and reports problems at the upstream's place in the file.
func (s SetHeaders) validate(upstream place, preserveHost *bool) {
	p := upstream.at("set_headers")
	for _, name := range slices.Sorted(maps.Keys(s)) {
		if slices.Contains(gatewaysOwn, name) || strings.HasPrefix(string(name), "X-Flyball-") && s[name] != "" {
			p.errorf("cannot set %s, which is the gateway's own", string(name))
		}
	}
	if len(s.Credentials()) > 0 && preserveHost != nil && *preserveHost {
		upstream.at("preserve_host").errorf("does not go with a credential in set_headers, " +
			"since a caller's Host could steer it to another site")
	}
}

// describe names the headers, and shows no value.
func (s SetHeaders) describe(upstream *url.URL) string {
	var changes []string
	for _, name := range slices.Sorted(maps.Keys(s)) {
		verb := "sets "
		if s[name] == "" {
			verb = "removes "
		}
		changes = append(changes, verb+string(name))
	}
	return "For " + origin(upstream) + " the gateway " + join(changes, "and")
}
