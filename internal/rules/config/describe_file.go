package config

import (
	"cmp"
	"fmt"
	"net/url"
	"strings"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/internal/words"
)

// Describe says in plain sentences what a validated file sets beside its rules. It shows no secret.
func (f *File) Describe() []string {
	var sentences []string
	say := func(holds bool, format string, args ...any) {
		if holds {
			sentences = append(sentences, fmt.Sprintf(format, args...)+".")
		}
	}
	if g := f.Gateway; g != nil {
		say(true, "The gateway listens on %s and forwards %s", g.Listen, describeUpstreams(g))
		for _, upstream := range g.AllUpstreams() {
			if len(upstream.SetHeaders) > 0 {
				say(true, "%s", upstream.SetHeaders.describe(upstream.URL))
			}
		}
		say(g.SetsCredential(), "A caller's own key is not forwarded")
		say(g.ProxyProtocol, "Trusted proxies must speak the PROXY protocol")
		say(g.Shed, "When the upstream is overloaded, the gateway sheds the excess, lowest plans first")
	}
	if f.API != nil {
		say(true, "The check API and forward auth listen on %s", f.API.Listen)
	}
	if f.Envoy != nil {
		say(f.Envoy.Listen != "", "Envoy's rate limit service listens on %s", f.Envoy.Listen)
	}
	if f.Gateway != nil {
		say(f.Gateway.UsagePath != "", "Callers see their own usage at %s", f.Gateway.UsagePath)
	}
	if f.Admin != nil {
		say(true, "Metrics and the dashboard are on %s", f.Admin.Listen)
	}
	say(true, "%s", f.describeStore())
	if f.Log != nil {
		say(true, "%s", f.Log.describe())
	}
	if f.Webhook != nil {
		say(true, "%s", f.Webhook.describe())
	}
	say(true, "%s", f.Clients.describe())
	say(len(f.Clients.ForwardAttrs) > 0, "The upstream is told each client's %s", join(f.Clients.ForwardAttrs, "and"))
	say(f.PlansListed(), "The plans, lowest first, are %s", join(f.Plans, "and"))
	say(len(f.TrustedProxies) == 0, "A caller's address is the TCP peer")
	say(len(f.TrustedProxies) > 0, "Behind %s, a caller's address is read from %s", some(f.TrustedProxies), f.ForwardedHeader)
	say(len(f.Block) > 0, "Always refused: %s", some(f.Block))
	say(len(f.Exempt) > 0, "Never limited: %s", some(f.Exempt))
	say(len(f.Skip) > 0, "Never limited or shed: %s", some(f.Skip))
	if f.CORS != nil {
		say(true, "Pages from %s can read refusals", strings.Replace(join(f.CORS.Origins, "and"), "*", "any origin", 1))
	}
	return sentences
}

// some lists the first few values.
func some[T fmt.Stringer](values []T) string {
	const most = 8
	if len(values) > most {
		return join(append(texts(values[:most]), words.Number(int64(len(values)-most))+" more"), "and")
	}
	return join(texts(values), "and")
}

// origin leaves out the parts of a URL that may hold a secret.
func origin(u *url.URL) string {
	if u.Scheme == "unix" {
		return "unix://" + u.Path
	}
	return u.Scheme + "://" + u.Host
}

func describeUpstreams(g *Gateway) string {
	var ways []string
	for _, upstream := range g.Upstreams {
		ways = append(ways, some(upstream.Match)+" to "+origin(upstream.URL))
	}
	switch {
	case g.Upstream != nil && ways == nil:
		return "to " + origin(g.Upstream)
	case g.Upstream != nil:
		ways = append(ways, "the rest to "+origin(g.Upstream))
	}
	return strings.Join(ways, "; ")
}

var whileAway = map[flyball.FailureMode]string{
	flyball.FailLocal: "each instance enforces its share",
	flyball.FailAllow: "every request is admitted",
	flyball.FailDeny:  "every limited request is refused",
}

func (f *File) describeStore() string {
	switch s := f.Store; {
	case s.Redis != "":
		return "Counts are shared through Redis; while it is away, " + whileAway[cmp.Or(s.OnFailure, flyball.FailLocal)]
	case s.Memory:
		return "Counts are kept in memory, and lost at a restart"
	}
	return "Counts are kept in memory; once there is a ban or a limit of a day or more, " +
		"bans and all limits of over a minute are saved in " +
		f.Store.File
}

func (c *Clients) describe() string {
	var headers, places, ways []string
	for _, header := range c.Header {
		if header == Bearer {
			header += ": Bearer"
		}
		headers = append(headers, string(header))
	}
	if c.File != "" {
		places = append(places, "in "+c.File)
	}
	if c.Lookup != nil {
		places = append(places, "at "+origin(c.Lookup.URL))
	}
	if places != nil {
		ways = append(ways, fmt.Sprintf("by a key in %s, looked up %s", join(headers, "or"), join(places, "and then")))
	}
	if c.JWT != nil {
		ways = append(ways, "by a bearer token signed with "+join(c.JWT.Algorithms, "or"))
	}
	if ways == nil {
		return "No source of clients is set, so callers are told apart by address"
	}
	others := "is anonymous"
	if c.RefusesStrangers() {
		others = "gets 401"
	}
	return "Clients are known " + strings.Join(ways, ", or ") + "; anyone else " + others
}
