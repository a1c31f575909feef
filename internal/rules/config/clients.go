package config

import (
	"cmp"
	"net/url"
	"slices"
	"time"
)

// Clients says how callers are recognised.
type Clients struct {
	Header []Credential `yaml:"header" doc:"The header that carries API keys, or a list of them. Default: X-API-Key. Authorization means Authorization: Bearer."`
	File   string       `yaml:"file" path:"true" doc:"A list of clients and the hashes of their keys, which flyball clients add writes."`
	Lookup *Lookup      `yaml:"lookup" doc:"Ask your own service about keys that the file lacks."`
	JWT    *JWT         `yaml:"jwt" doc:"Recognise signed bearer tokens."`

	Required *bool `yaml:"required" doc:"Whether a caller who is no known client gets 401. Default: false."`

	ForwardAttrs []string `yaml:"forward_attrs" doc:"The attrs of a client that the upstream is told, in X-Flyball-Attrs."`
}

// Any reports whether any source of clients is set.
func (c *Clients) Any() bool { return c.File != "" || c.Lookup != nil || c.JWT != nil }

// RefusesStrangers reports whether only known clients are served.
func (c *Clients) RefusesStrangers() bool { return c.Required != nil && *c.Required }

// CredentialHeaders returns the canonical names of the headers that can hold a caller's own key or token.
func (c *Clients) CredentialHeaders() []string {
	var names []string
	for _, header := range c.Header {
		names = append(names, string(header))
	}
	if c.JWT != nil && !slices.Contains(c.Header, Bearer) {
		names = append(names, string(Bearer))
	}
	return names
}

// Lookup is a service that knows API keys by their hashes.
type Lookup struct {
	URL     *url.URL      `yaml:"url" required:"true" doc:"Is sent key_sha256, and answers a client or 404."`
	Token   Secret        `yaml:"token" doc:"A bearer token to send it."`
	ByName  bool          `yaml:"by_name" doc:"Whether the service also answers about a client's name, sent as name. Default: false."`
	TTL     time.Duration `yaml:"ttl" doc:"How long an answer is fresh. Default: 1m."`
	Timeout time.Duration `yaml:"timeout" doc:"How long a call may take. Default: 1s."`
	Misses  *Rate         `yaml:"misses" doc:"How many unknown keys one address may have looked up. Default: 20/min."`

	TotalMisses *Rate `yaml:"total_misses" doc:"How many unknown keys all addresses together may have looked up. Default: 100/s."`
}

// JWT says which tokens are believed. Exactly one of JWKSURL, KeyFile and Secret is set.
type JWT struct {
	JWKSURL    *url.URL `yaml:"jwks_url" doc:"Where the issuer publishes its keys."`
	KeyFile    string   `yaml:"key_file" path:"true" doc:"A public key or certificate as PEM, or a JWKS as JSON."`
	Secret     Secret   `yaml:"secret" doc:"A shared secret of at least 32 bytes, for HS256."`
	Algorithms []string `yaml:"algorithms" doc:"The signatures to accept. Default: HS256 with a secret, else RS256, ES256 and EdDSA."`
	Issuer     string   `yaml:"issuer" doc:"What iss must be. Needed with jwks_url."`
	Audience   []string `yaml:"audience" doc:"What aud must hold, or without one client_id or azp; or a list to choose from. Needed with jwks_url."`
	NameClaim  string   `yaml:"name_claim" doc:"The claim that names the client. Default: sub."`
	PlanClaim  string   `yaml:"plan_claim" doc:"The claim that names the plan, or lists roles of which the highest plan counts. Without it, the plan is default."`
	CycleClaim string   `yaml:"cycle_claim" doc:"The claim that says when the client's billing cycle began. Default: cycle_start."`
}

// A Credential is the canonical name of the header that carries API keys.
type Credential string

// Bearer is the Credential whose keys follow the word Bearer.
const Bearer Credential = "Authorization"

// UnmarshalText reads a header's name, or `Authorization: Bearer`.
func (c *Credential) UnmarshalText(text []byte) error {
	if slices.Contains([]string{"authorization: bearer", "authorization:bearer", "bearer"}, fold(string(text))) {
		*c = Bearer
		return nil
	}
	return (*HeaderName)(c).UnmarshalText(text)
}

func (c *Clients) validate(p place) {
	if p.at("header").node != nil && !c.Any() {
		p.at("header").warnf("recognises nobody without a file or a lookup of keys")
	}
	if c.RefusesStrangers() && !c.Any() {
		p.at("required").warnf("refuses everyone without a file, a lookup or jwt, unless your application names its clients")
	}
	if len(c.ForwardAttrs) > MaxAttrs {
		p.at("forward_attrs").errorf("there are over %d", MaxAttrs)
	}
	if len(c.ForwardAttrs) > 0 && c.File == "" && c.Lookup == nil {
		p.at("forward_attrs").warnf("forwards nothing without a file or a lookup, which give clients their attrs")
	}
	c.validateHeaders(p.at("header"))
	if c.Lookup != nil {
		c.Lookup.validate(p.at("lookup"))
	}
	if c.JWT != nil {
		c.JWT.validate(p.at("jwt"))
	}
}

const maxKeyHeaders = 8

func (c *Clients) validateHeaders(p place) {
	switch {
	case c.Header == nil:
		c.Header = []Credential{"X-Api-Key"}
	case len(c.Header) == 0 || len(c.Header) > maxKeyHeaders:
		p.errorf("needs from 1 to %d headers", maxKeyHeaders)
	}
	for i, header := range c.Header {
		if header != "" && slices.Contains(c.Header[:i], header) {
			p.index(i).errorf("%s is given twice", header)
		}
	}
}

func (l *Lookup) validate(p place) {
	checkHTTPURL(p.at("url"), l.URL)
	l.TTL, l.Timeout = cmp.Or(l.TTL, time.Minute), cmp.Or(l.Timeout, time.Second)
	l.Misses = cmp.Or(l.Misses, &Rate{Count: 20, Period: time.Minute})
	l.TotalMisses = cmp.Or(l.TotalMisses, &Rate{Count: 100, Period: time.Second})
	for field, rate := range map[string]*Rate{"misses": l.Misses, "total_misses": l.TotalMisses} {
		if rate.Count == 0 && !rate.Unlimited {
			p.at(field).errorf("cannot be 0, or no key would ever be looked up")
		}
	}
}

var (
	secretAlgorithms    = []string{"HS256", "HS384", "HS512"}
	publicKeyAlgorithms = []string{"RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"}
)

const minSecretBytes = 32

func (j *JWT) validate(p place) {
	if sources := trues(j.JWKSURL != nil, j.KeyFile != "", j.Secret != ""); sources != 1 {
		p.errorf("needs exactly one of jwks_url, key_file and secret")
	}
	j.Audience = slices.DeleteFunc(j.Audience, func(audience string) bool { return audience == "" })
	j.NameClaim = cmp.Or(j.NameClaim, "sub")
	if j.JWKSURL != nil {
		j.validateIssuer(p)
	}
	known, usual := publicKeyAlgorithms, []string{"RS256", "ES256", "EdDSA"}
	if j.Secret != "" {
		known, usual = secretAlgorithms, []string{"HS256"}
		if len(j.Secret) < minSecretBytes {
			p.at("secret").errorf("is under %d bytes, so anyone with one token could guess it", minSecretBytes)
		}
	}
	if len(j.Algorithms) == 0 {
		j.Algorithms = usual
	}
	for i := range j.Algorithms {
		checkWord(p.at("algorithms").index(i), &j.Algorithms[i], known)
	}
}

func (j *JWT) validateIssuer(p place) {
	checkHTTPURL(p.at("jwks_url"), j.JWKSURL)
	if j.JWKSURL.Scheme == "http" && !isLoopbackHost(j.JWKSURL.Hostname()) {
		p.at("jwks_url").warnf("is not https, so whoever can change its answer can pose as any client")
	}
	if j.Issuer == "" {
		p.at("issuer").errorf("is needed with jwks_url: give the iss of your tokens")
	}
	if len(j.Audience) == 0 {
		p.at("audience").errorf("is needed with jwks_url, or tokens made for any other service would count: " +
			"give the aud of yours, or if they have none their client_id or azp")
	}
}

func trues(conditions ...bool) (n int) {
	for _, holds := range conditions {
		if holds {
			n++
		}
	}
	return n
}

// VariesByPlan reports whether the rule's numbers depend on a client's plan.
func (r *Rule) VariesByPlan() bool {
	return max(len(r.Limit), len(r.Burst), len(r.Queue), len(r.Concurrent)) > 1
}
