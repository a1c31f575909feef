// Package config reads a policy file into a typed, validated [File]. It opens no store and no URL.
//
// The structs are the file's syntax: a field's `yaml` tag is its name, `doc` its description in the
// JSON Schema, and `path` marks a file name that is relative to the policy. A field may be a string,
// bool, integer, time.Duration, *url.URL, netip.Prefix, route.Pattern, encoding.TextUnmarshaler, or
// a struct, pointer, slice or string-keyed map of those. A lone value reads as a list of one.
package config

import (
	"net/netip"
	"strings"
	"time"

	"github.com/flyball/flyball/internal/rules/route"
)

// Version is the newest policy format that this release reads.
const Version = 1

// These two plans need no declaration.
const (
	Anonymous = "anonymous" // It is the plan of a caller whom no source knows.
	// DefaultPlan is the plan of a known client that names none. In a per-plan map, it stands for every plan that is not listed.
	DefaultPlan = "default"
)

// A File is a policy. Once validated it has its defaults filled in, and must not change.
type File struct {
	Version int      `yaml:"version" doc:"The format of this file. Optional; only 1 exists."`
	Gateway *Gateway `yaml:"gateway" doc:"The reverse proxy."`
	API     *API     `yaml:"api" doc:"The check API and forward auth."`
	Envoy   *Envoy   `yaml:"envoy" doc:"Envoy's rate limit service."`
	Admin   *Admin   `yaml:"admin" doc:"Metrics, the dashboard and the admin API."`
	Store   Store    `yaml:"store" doc:"Where counts are kept: Redis, a state file, or the word memory."`
	MaxKeys int      `yaml:"max_keys" doc:"The most keys held in memory."`

	Log     *Log     `yaml:"log" doc:"The decision log, with a line for each request: {file: PATH}, or the word stdout. Default: none."`
	Webhook *Webhook `yaml:"webhook" doc:"Where the messages of notify go."`

	MaxConnections int  `yaml:"max_connections" doc:"The most connections of each listener. Default: 10000, or fewer if open files are short."`
	MaxBody        Size `yaml:"max_body" doc:"The largest body in which a body key is looked for, up to 64MiB. Default: 1MiB."`

	Timeouts Stopping `yaml:"timeouts" doc:"How the server stops, with or without a gateway."`

	// Once validated, Headers holds either DialectNone alone, or DialectRateLimit and any others.
	Headers         []Dialect      `yaml:"headers" doc:"Further dialects of rate limit headers to send, or none for no headers at all."`
	CORS            *CORS          `yaml:"cors" doc:"Lets pages of other origins read refusals and rate limit headers."`
	TrustedProxies  []netip.Prefix `yaml:"trusted_proxies" doc:"Peers whose forwarded_header is believed."`
	ForwardedHeader HeaderName     `yaml:"forwarded_header" doc:"The header in which trusted proxies give the client's address. Default: X-Forwarded-For."`

	Exempt []netip.Prefix  `yaml:"exempt" doc:"Client addresses that are never limited."`
	Block  []netip.Prefix  `yaml:"block" doc:"Client addresses that are always refused."`
	Skip   []route.Pattern `yaml:"skip" doc:"Routes that are never limited or shed."`

	Timezone *time.Location `yaml:"timezone" doc:"The zone of calendar quotas, such as Europe/Berlin. Default: UTC."`

	// Plans always holds Anonymous once validated. In a file that lists none, it holds those that
	// the rules name. A token or a lookup can still give a client any other plan.
	Plans   []string `yaml:"plans" doc:"The plans, lowest first."`
	Clients Clients  `yaml:"clients" doc:"How callers are recognised. Everyone else is anonymous."`
	Prices  Prices   `yaml:"prices" doc:"What a million tokens cost, by model, where * stands for any text; or a file in the format of LiteLLM."`
	Rules   []Rule   `yaml:"rules" doc:"The limits. Every rule that matches a request applies."`

	Path     string    `yaml:"-"` // It is empty in a File that is built in code.
	Warnings []Problem `yaml:"-"` // Validate sets them. Show them at the start and at each reload.

	hasEdge      bool // The file has a gateway or an api, even if those were left unread.
	plansDerived bool
	ruleIndex    map[string]int // It is keyed by the name in lower case.
}

// CORS says which web pages may read the answers that flyball itself writes.
type CORS struct {
	// Origins are in lower case, without a trailing slash.
	Origins     []string `yaml:"origins" required:"true" doc:"Origins such as https://app.example, or * for all."`
	Credentials bool     `yaml:"credentials" doc:"Whether those pages send cookies. Not with *."`
}

// Rule returns the rule of that name, in any letter case, or nil.
func (f *File) Rule(name string) *Rule {
	if i, ok := f.ruleIndex[strings.ToLower(name)]; ok {
		return &f.Rules[i]
	}
	return nil
}

// Files returns the policy's own path and those of the files that its clients and prices come from.
func (f *File) Files() []string {
	var paths []string
	for _, path := range []string{f.Path, f.Clients.File, f.Prices.File} {
		if path != "" {
			paths = append(paths, path)
		}
	}
	if jwt := f.Clients.JWT; jwt != nil && jwt.KeyFile != "" {
		paths = append(paths, jwt.KeyFile)
	}
	return paths
}
