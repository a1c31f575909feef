package gateway

import (
	"net/http"
	"slices"
	"strings"

	"github.com/flyball/flyball/internal/door/gateway/http1"
	"github.com/flyball/flyball/internal/httpx"
	"github.com/flyball/flyball/internal/rules/config"
)

var (
	echoForbidden = httpx.Refusal{Status: http.StatusMethodNotAllowed, Code: "method_not_allowed", Message: "TRACE is not forwarded."}
	keyRejected   = httpx.Refusal{
		Status: http.StatusBadGateway, Code: "upstream_key_rejected", Message: "The vendor rejected the gateway's key. Your own key is not at fault.",
	}
)

// A headerSetter makes the changes of set_headers for one upstream. A nil one makes none.
type headerSetter struct {
	values  []http1.Field
	removed []string // These include all that are set, and go in every spelling.
	secrets secrets  // It is empty unless a credential is set.

	lendsCredential bool
	forStrangers    *headerSetter // It is nil unless only known clients are lent the credential.
}

// newHeaderSetter returns nil if the policy changes no header for an upstream that has set.
func newHeaderSetter(file *config.File, set config.SetHeaders) *headerSetter {
	s := new(headerSetter)
	if file.Gateway.SetsCredential() {
		s.removed = file.Clients.CredentialHeaders()
	}
	for name, value := range set {
		s.removed = append(s.removed, string(name))
		if value != "" {
			s.values = append(s.values, field(string(name), string(value)))
		}
	}
	for _, name := range set.Credentials() {
		s.lendsCredential, s.secrets = true, s.secrets.with(string(set[name]))
	}
	if s.lendsCredential {
		// A proxy further on might route by a caller's host. A compressed response would hide an echo.
		s.removed = append(s.removed, "X-Forwarded-Host", "Forwarded", "Accept-Encoding")
		s.values = slices.DeleteFunc(s.values, func(f http1.Field) bool { return f.Name == "Accept-Encoding" })
		s.values = append(s.values, field("Accept-Encoding", "identity"))
	}
	if len(s.removed) == 0 {
		return nil
	}
	for i, name := range s.removed {
		s.removed[i] = asHyphens.Replace(name)
	}
	if s.lendsCredential && file.Clients.RefusesStrangers() {
		s.forStrangers = &headerSetter{values: slices.Clone(s.values), removed: s.removed}
		for _, name := range set.Credentials() {
			s.forStrangers.values = slices.DeleteFunc(s.forStrangers.values, func(f http1.Field) bool { return f.Name == string(name) })
		}
	}
	return s
}

// forCaller keeps the credential from a stranger whom clients.required lets pass: by skip, by exempt or as a preflight.
func (s *headerSetter) forCaller(known bool) *headerSetter {
	if s == nil || known || s.forStrangers == nil {
		return s
	}
	return s.forStrangers
}

func (s *headerSetter) apply(out []http1.Field) []http1.Field {
	if s == nil {
		return out
	}
	out = slices.DeleteFunc(out, func(f http1.Field) bool { return s.removes(f.Name) })
	return append(out, s.values...)
}

func (s *headerSetter) removes(name string) bool {
	if s == nil {
		return false
	}
	plain := asHyphens.Replace(name)
	return slices.ContainsFunc(s.removed, func(removed string) bool { return strings.EqualFold(removed, plain) })
}

// lends reports whether s sets a credential.
func (s *headerSetter) lends() bool { return s != nil && s.lendsCredential }

// wouldEcho reports whether r asks the upstream to send back the credential that we would add.
func (s *headerSetter) wouldEcho(r *http.Request) bool {
	return s.lends() && (strings.EqualFold(r.Method, http.MethodTrace) || strings.EqualFold(r.Method, "TRACK"))
}
