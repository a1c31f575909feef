package door

import (
	"iter"
	"net/http"
	"net/url"
	"strings"

	"github.com/flyball/flyball/internal/rules"
)

// The headers that tell the upstream who is calling.
const (
	ClientHeader = "X-Flyball-Client" // absent for an anonymous caller
	PlanHeader   = "X-Flyball-Plan"

	// AttrsHeader is written like a URL's query. It is one header, since nginx can overwrite only those that it can name.
	AttrsHeader = "X-Flyball-Attrs"
)

// An Identity is what the upstream is told of a caller. A byte that a header cannot hold is percent-encoded.
type Identity struct{ Client, Plan, Attrs string }

// IdentityOf returns the ticket's client, its plan and the attributes that the policy forwards.
func IdentityOf(t *rules.Ticket) Identity {
	identity := Identity{Plan: headerText(t.Client.Plan)}
	if t.Client.Known() {
		identity.Client = headerText(t.Client.Name)
	}
	var attrs []string
	for _, name := range t.Engine().File().Clients.ForwardAttrs {
		if value := t.Client.Attr(name); value != "" {
			attrs = append(attrs, url.QueryEscape(name)+"="+url.QueryEscape(value))
		}
	}
	identity.Attrs = strings.Join(attrs, "&")
	return identity
}

// Fields returns the names and values of the headers that tell it.
func (id Identity) Fields() iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		for _, field := range [...][2]string{{PlanHeader, id.Plan}, {ClientHeader, id.Client}, {AttrsHeader, id.Attrs}} {
			if field[1] != "" && !yield(field[0], field[1]) {
				return
			}
		}
	}
}

// TellUpstream sets the ticket's [Identity] in h, in place of any that
// the caller sent, also with underscores, which CGI takes for hyphens.
func TellUpstream(h http.Header, t *rules.Ticket) {
	for name := range h {
		if isTold(name) {
			delete(h, name)
		}
	}
	for name, value := range IdentityOf(t).Fields() {
		h[name] = []string{value}
	}
}

func isTold(name string) bool {
	for _, told := range [...]string{ClientHeader, PlanHeader, AttrsHeader} {
		if len(name) == len(told) && strings.EqualFold(strings.ReplaceAll(name, "_", "-"), told) {
			return true
		}
	}
	return false
}

func headerText(text string) string {
	if strings.TrimSpace(text) != text || strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' || r == '%' }) {
		return url.PathEscape(text)
	}
	return text
}
