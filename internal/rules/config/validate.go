package config

import (
	"cmp"
	"net"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/flyball/flyball"
)

// These bound a policy.
const (
	MaxRules     = 50_000
	MaxPlans     = 256
	MaxNameBytes = 100 // It bounds the name of a rule or a plan.
)

var (
	layers       = []Layer{Edge, App}
	dialects     = []Dialect{DialectRateLimit, DialectIETF, DialectXRateLimit, DialectOpenAI, DialectAnthropic, DialectNone}
	failureModes = []flyball.FailureMode{flyball.FailLocal, flyball.FailAllow, flyball.FailDeny}
	algorithms   = []flyball.Algorithm{
		flyball.AlgorithmTokenBucket, flyball.AlgorithmLeakyBucket, flyball.AlgorithmFixedWindow,
		flyball.AlgorithmSlidingCounter, flyball.AlgorithmSlidingLog,
	}
)

// Validate checks a File built in code as Load checks a file, and fills in its defaults. Its error is [Problems].
func (f *File) Validate() error {
	r := &report{path: f.Path}
	f.validate(place{report: r})
	return r.err()
}

func (f *File) validate(p place) {
	if f.Version != Version && (f.Version != 0 || p.at("version").node != nil) {
		p.at("version").errorf("must be %d", Version)
	}
	f.Version = Version
	f.validateListeners(p)
	f.validateStopping(p.at("timeouts"))
	f.Store.validate(p.at("store"))
	f.validateHeaders(p.at("headers"))
	if f.CORS != nil {
		f.CORS.validate(p.at("cors"))
	}
	f.validateProxies(p)
	f.Timezone = cmp.Or(f.Timezone, time.UTC)
	f.Clients.validate(p.at("clients"))
	f.validateSetHeaders(p)
	f.validatePlans(p)
	f.validateRules(p.at("rules"))
	f.validatePrices(p)
	f.validateBilling(p)
	f.Warnings = p.report.warnings
}

func (f *File) validateListeners(p place) {
	taken := map[string]string{}
	claim := func(section, listen string) {
		if other := taken[listen]; other != "" {
			p.at(section).at("listen").errorf("is also the address of %s: give each listener its own", other)
		} else if _, port, err := net.SplitHostPort(listen); err == nil && port != "0" || strings.HasPrefix(listen, "unix:") {
			taken[listen] = section
		}
	}
	if f.Gateway != nil {
		f.Gateway.validate(p.at("gateway"))
		claim("gateway", f.Gateway.Listen)
	}
	if f.API != nil {
		f.API.validate(p.at("api"))
		claim("api", f.API.Listen)
	}
	if f.Envoy != nil {
		f.Envoy.validate(p.at("envoy"))
		claim("envoy", f.Envoy.Listen)
	}
	if f.Admin != nil {
		f.Admin.validate(p.at("admin"))
		claim("admin", f.Admin.Listen)
	}
}

func (f *File) validateHeaders(p place) {
	for i := range f.Headers {
		checkWord(p.index(i), &f.Headers[i], dialects)
	}
	switch none := slices.Contains(f.Headers, DialectNone); {
	case none && len(f.Headers) > 1:
		p.errorf("none does not go with other dialects")
	case !none && !slices.Contains(f.Headers, DialectRateLimit):
		f.Headers = append([]Dialect{DialectRateLimit}, f.Headers...)
	}
}

func (f *File) validateProxies(p place) {
	for i, prefix := range f.TrustedProxies {
		if prefix.Bits() == 0 {
			p.at("trusted_proxies").index(i).warnf("trusts every peer, so any caller can choose its own address: list only your proxies")
		}
	}
	if header := p.at("forwarded_header"); header.node != nil && len(f.TrustedProxies) == 0 {
		header.warnf("is ignored without trusted_proxies")
	}
	if f.Gateway != nil && f.Gateway.ProxyProtocol && len(f.TrustedProxies) == 0 && !p.at("trusted_proxies").unread() {
		p.at("gateway").at("proxy_protocol").errorf("needs trusted_proxies, or any caller could choose its own address: " +
			"list your balancers there")
	}
	f.ForwardedHeader = cmp.Or(f.ForwardedHeader, "X-Forwarded-For")
}

func (c *CORS) validate(p place) {
	for i, origin := range c.Origins {
		origin = strings.TrimSuffix(fold(origin), "/")
		u, err := url.Parse(origin)
		switch at := p.at("origins").index(i); {
		case origin == "*" && c.Credentials:
			at.errorf("* does not go with credentials: list the origins")
		case origin == "*":
		case err != nil || u.Host == "" || origin != u.Scheme+"://"+u.Host || strings.Contains(origin, "*"):
			at.errorf("%q is not an origin: write it like https://app.example, or * alone for all", c.Origins[i])
		case u.Scheme == "https":
			origin = strings.TrimSuffix(origin, ":443")
		case u.Scheme == "http":
			origin = strings.TrimSuffix(origin, ":80")
		}
		c.Origins[i] = origin
	}
}

// checkWord replaces word by the choice that it spells, whatever its letter case, hyphens and spaces.
func checkWord[S ~string](p place, word *S, choices []S) {
	if *word == "" && p.node == nil {
		return
	}
	for _, choice := range choices {
		if strings.EqualFold(separators.Replace(string(*word)), separators.Replace(string(choice))) {
			*word = choice
			return
		}
	}
	p.errorf("%q is unknown: %s", string(*word), suggest(string(*word), choices...))
	p.report.unread = append(p.report.unread, p.field)
	*word = ""
}

var separators = strings.NewReplacer("-", "", "_", "", " ", "")

// checkName checks the name of a rule or plan, which goes into headers, metrics and logs.
func checkName(p place, name string) {
	switch {
	case name == "":
		p.errorf("is missing: give one, such as api")
	case len(name) > MaxNameBytes:
		p.errorf("is over %d bytes", MaxNameBytes)
	case name != strings.TrimSpace(name) || strings.ContainsFunc(name, func(r rune) bool { return r < ' ' || r > '~' || r == '/' }):
		p.errorf("%q cannot be a name: use printable ASCII without /, such as failed-logins", name)
	}
}
