package config

import (
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// A Layer is where a rule is enforced.
type Layer string

// The layers.
const (
	Edge Layer = "edge" // It is the gateway and forward auth.
	App  Layer = "app"  // It is the policy middleware.
)

// A Dialect is a set of rate limit headers.
type Dialect string

// The dialects.
const (
	DialectRateLimit  Dialect = "ratelimit" // It is RateLimit-Limit, -Remaining and -Reset.
	DialectIETF       Dialect = "ietf"
	DialectXRateLimit Dialect = "x-ratelimit"
	DialectOpenAI     Dialect = "openai"
	DialectAnthropic  Dialect = "anthropic"
	DialectNone       Dialect = "none"
)

// A HeaderName is in net/http's canonical form.
type HeaderName string

// UnmarshalText checks the name and makes it canonical.
func (h *HeaderName) UnmarshalText(text []byte) error {
	name := strings.TrimSpace(string(text))
	if !httpguts.ValidHeaderFieldName(name) {
		return fmt.Errorf("%q is not a header name", text)
	}
	*h = HeaderName(http.CanonicalHeaderKey(name))
	return nil
}

// A Secret prints and logs as asterisks. Convert it to a string to use it.
type Secret string

// NoToken as a token says that a listener is open on purpose.
const NoToken Secret = "none"

// UnmarshalText reads NoToken in any letter case, lest None become a token that anyone can guess.
func (s *Secret) UnmarshalText(text []byte) error {
	*s = Secret(text)
	if fold(string(text)) == string(NoToken) {
		*s = NoToken
	}
	return nil
}

func (Secret) String() string { return "***" }

// LogValue hides the secret from slog.
func (s Secret) LogValue() slog.Value { return slog.StringValue(s.String()) }

// A KeyKind is where a part of a key comes from.
type KeyKind string

// The kinds of key. All but the first four take a name.
const (
	KeyClient KeyKind = "client"
	KeyIP     KeyKind = "ip"
	KeyGlobal KeyKind = "global"
	KeyModel  KeyKind = "model"
	KeyAttr   KeyKind = "attr"
	KeyClaim  KeyKind = "claim"
	KeyHeader KeyKind = "header"
	KeyQuery  KeyKind = "query"
	KeyCookie KeyKind = "cookie"
	KeyPath   KeyKind = "path"
	KeyBody   KeyKind = "body"
)

var (
	bareKeys  = []KeyKind{KeyClient, KeyIP, KeyGlobal, KeyModel}
	namedKeys = []KeyKind{KeyAttr, KeyClaim, KeyHeader, KeyQuery, KeyCookie, KeyPath, KeyBody}
)

// A KeyPart is one part of a rule's key, such as ip or header:X-Team.
type KeyPart struct {
	Kind KeyKind
	Name string // A header's name is canonical.
}

// UnmarshalText reads KIND or KIND:NAME.
func (k *KeyPart) UnmarshalText(text []byte) (err error) {
	kind, name, err := parseSource(string(text), bareKeys, namedKeys)
	switch word := strings.TrimSpace(string(text)); {
	case err != nil && strings.ContainsAny(word, ",+"):
		err = fmt.Errorf("%q is not a key: to combine keys write a list, as in [ip, client]", word)
	case err != nil && strings.HasPrefix(fold(word), "x-"):
		err = fmt.Errorf("%q is not a key: write header:%[1]s, or for API keys leave key out and add a clients section", word)
	}
	*k = KeyPart{kind, name}
	return err
}

func (k KeyPart) String() string { return strings.TrimSuffix(string(k.Kind)+":"+k.Name, ":") }

// parseSource reads one of the bare words, or one of the named ones with a colon and a name.
func parseSource[K ~string](text string, bare, named []K) (K, string, error) {
	word, name, _ := strings.Cut(text, ":")
	kind, name := K(fold(word)), strings.TrimSpace(name)
	switch {
	case slices.Contains(bare, kind) && name != "":
		return "", "", fmt.Errorf("%s takes no name", kind)
	case slices.Contains(bare, kind):
		return kind, "", nil
	case !slices.Contains(named, kind):
		return "", "", fmt.Errorf("%q is unknown: %s", word, suggest(word, slices.Concat(bare, named)...))
	case name == "":
		return "", "", fmt.Errorf("%s needs a name: write %[1]s:NAME", kind)
	case kind == "header":
		var header HeaderName
		err := header.UnmarshalText([]byte(name))
		return kind, string(header), err
	}
	return kind, name, nil
}

// Count chooses the responses that keep their charge: those with one of the statuses or headers.
type Count struct {
	Statuses []int // They are sorted. A class such as 4xx stands here as its hundred statuses.
	Headers  []HeaderName
}

// UnmarshalText adds a status, a class such as 5xx, or header:NAME.
func (c *Count) UnmarshalText(text []byte) error {
	word := fold(string(text))
	if _, name, err := parseSource(string(text), nil, []string{"header"}); strings.HasPrefix(word, "header") {
		c.Headers = append(c.Headers, HeaderName(name))
		return err
	}
	span := 1
	if class, ok := strings.CutSuffix(word, "xx"); ok {
		word, span = class+"00", 100
	}
	status, err := strconv.Atoi(word)
	if err != nil || status < 100 || status > 599 {
		return fmt.Errorf("%q is not a status: write it like 401, 5xx or header:NAME", text)
	}
	for i := range span {
		if at, listed := slices.BinarySearch(c.Statuses, status+i); !listed {
			c.Statuses = slices.Insert(c.Statuses, at, status+i)
		}
	}
	return nil
}

// Keeps reports whether a response keeps its charge.
func (c *Count) Keeps(status int, header http.Header) bool {
	return slices.Contains(c.Statuses, status) ||
		slices.ContainsFunc(c.Headers, func(name HeaderName) bool { return len(header[string(name)]) > 0 })
}
