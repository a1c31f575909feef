package rules

import (
	"cmp"
	"iter"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/flyball/flyball/internal/rules/clients"
	"github.com/flyball/flyball/internal/rules/route"
)

// A Door is the way a request came in, which decides the rules that it meets.
type Door uint8

// The doors.
const (
	Gateway     Door = iota // It meets the rules at the edge.
	ForwardAuth             // It meets those of them that need neither the body nor the response.
	App                     // It meets the rules in the application.
	Replay                  // It meets all rules. A queued request gets its Delay, and does not wait.
	doorCount
)

// A Request is what rules look at.
type Request struct {
	Door   Door
	Method string
	Host   string
	Path   string // It is as it was sent.
	Query  string // It is as it was sent, without its question mark.
	Header http.Header

	Addr    netip.Addr // It is the client's address.
	AddrKey string     // The address is limited under this key. The default is clientaddr.Key(Addr).

	AddrUnknown bool // A trusted proxy did not say who the client is, so Addr is its own.

	Client *clients.Client // It is set if the caller already knows the client.
	Cost   *int64          // If it is set, it replaces each rule's cost.

	// CostOf, if set, gives some rules a cost in place of their own, as a log does.
	CostOf func(rule int) (cost int64, stated bool)

	// KeyOf, if set, gives some rules a key as a decision log shows it. Model is what that log says the call named.
	KeyOf func(rule int) (label string, stated bool)
	Model string

	// HTTP, if set, supplies the body for body keys. Its Body is then replaced by one that gives the same bytes.
	HTTP *http.Request
}

// header returns the values of a canonical header. net/http keeps Host apart from the rest.
func (req *Request) header(name string) []string {
	if name == "Host" {
		return []string{req.Host}
	}
	return req.Header[name]
}

// query yields the values of a parameter. Unlike url.ParseQuery, it drops none for
// a semicolon or a broken escape, which other servers accept.
func (req *Request) query(name string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for pair := range strings.SplitSeq(req.Query, "&") {
			if field, value, _ := strings.Cut(pair, "="); strings.EqualFold(unescape(field), name) && !yield(unescape(value)) {
				return
			}
		}
	}
}

func unescape(text string) string {
	decoded, _ := url.QueryUnescape(text)
	return cmp.Or(decoded, text)
}

// describe sets target, with the methods that a POST asks to be treated as.
func (req *Request) describe(target *route.Request) error {
	err := target.Set(req.Method, req.Host, req.Path)
	if req.Method != http.MethodPost {
		return err
	}
	overrideMethod(target, slices.Values(req.Header["X-Http-Method-Override"]))
	if req.Query != "" {
		overrideMethod(target, req.query("_method"))
	}
	return err
}
