// Package clients tells who sent a request: the owner of an API key in a file of hashes or behind a
// lookup URL, the subject of a verified JWT, or else nobody. It keeps no key or token.
package clients

import (
	"cmp"
	"maps"
	"strings"

	"github.com/flyball/flyball/internal/rules/config"
)

// A Client is who sent a request. It is cheap to copy, and its maps must not be changed.
type Client struct {
	Name   string                      // It is empty for an anonymous caller.
	Plan   string                      // It is never empty. A token or a lookup may give a plan that the policy lacks.
	Limits map[string]config.Allowance // They are the client's own numbers, by rule name, and suit those rules.
	Cycle  config.CycleStart           // It is when the client's billing cycle began, if it has one.

	attrs  map[string]string
	packed string // It holds the attrs of a client in the file: names and values, each ended by a zero byte.
	claims map[string]any
}

// Anonymous is a caller whom no source knows.
var Anonymous = Client{Plan: config.Anonymous}

// New returns a client that the application itself recognised. Without a name it is anonymous.
func New(name, plan string, attrs map[string]string) Client {
	usual := config.DefaultPlan
	if name == "" {
		usual = config.Anonymous
	}
	return Client{Name: name, Plan: cmp.Or(plan, usual), attrs: attrs}
}

// Known reports whether c is anyone but an anonymous caller.
func (c Client) Known() bool { return c.Name != "" }

// Attr returns an attribute, or "".
func (c Client) Attr(name string) string {
	for rest := c.packed; rest != ""; {
		var key, value string
		key, value, rest = cutAttr(rest)
		if key == name {
			return value
		}
	}
	return c.attrs[name]
}

// Attrs returns a copy of all attributes.
func (c Client) Attrs() map[string]string {
	all := map[string]string{}
	maps.Copy(all, c.attrs)
	for rest := c.packed; rest != ""; {
		var key, value string
		key, value, rest = cutAttr(rest)
		all[key] = value
	}
	return all
}

func cutAttr(packed string) (name, value, rest string) {
	name, rest, _ = strings.Cut(packed, "\x00")
	value, rest, _ = strings.Cut(rest, "\x00")
	return name, value, rest
}

const fingerprintDigits = 8

// Fingerprint stands for a secret in a page or log: the first 8 digits of its key_sha256.
func Fingerprint(secret string) string { return hashOf(secret).String()[:fingerprintDigits] }
