package rules

import (
	"fmt"
	"iter"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/flyball/flyball/internal/bodykey"
	"github.com/flyball/flyball/internal/clientaddr"
	"github.com/flyball/flyball/internal/clients"
	"github.com/flyball/flyball/internal/config"
)

// A key is its parts with a separator between them. A part is an address, or a value in a form that no
// address has. Most values are their own part, which costs no allocation. Stored state depends on this.
const (
	separator    = "|"
	valueMark    = "="
	preflightKey = "=preflight" + separator // before the key of a CORS preflight
)

var (
	escaper   = strings.NewReplacer("%", "%25", separator, "%7C")
	unescaper = strings.NewReplacer("%25", "%", "%7C", separator)
)

// valuePart returns the part of a key that stands for value.
func valuePart(value string) string {
	if isAddressPart(value) || strings.HasPrefix(value, valueMark) || strings.IndexByte(value, separator[0]) >= 0 {
		return valueMark + escaper.Replace(value)
	}
	return value
}

// isAddressPart reports true for all that clientaddr.Key returns.
func isAddressPart(part string) bool {
	if part == "" || part[0] == valueMark[0] {
		return false
	}
	return part == "unknown" || strings.HasSuffix(part, "/64") ||
		part[0] <= '9' && strings.Count(part, ".") == 3 && strings.Trim(part, "0123456789.") == ""
}

// addressPart reads an address, or the network that stands for an IPv6 one.
func addressPart(text string) (string, bool) {
	addr, err := netip.ParseAddr(strings.TrimSuffix(text, "/64"))
	if err != nil {
		return "", false
	}
	return clientaddr.Key(addr.WithZone("")), true
}

// key returns the request's key under r. The address stands for a value that it lacks.
func (o *Outcome) key(r *rule, req *Request) (key string, err error) {
	for i, part := range r.key {
		var value string
		if value, err = o.value(r, part, req); err != nil && !r.Shadow {
			return "", err
		}
		switch {
		case part.Kind == config.KeyGlobal:
		case value == "":
			value = o.AddrKey
		default:
			value = valuePart(value)
		}
		if i > 0 {
			value = key + separator + value
		}
		key = value
	}
	if o.preflight {
		key = preflightKey + key
	}
	return key, nil
}

func (o *Outcome) value(r *rule, part config.KeyPart, req *Request) (string, error) {
	switch part.Kind {
	case config.KeyClient, config.KeyAttr, config.KeyClaim:
		return clientValue(&o.Client, part), nil
	case config.KeyHeader:
		values := req.header(part.Name)
		if len(values) == 1 {
			return values[0], nil
		}
		return only(part, slices.Values(values))
	case config.KeyQuery:
		return only(part, req.query(part.Name))
	case config.KeyCookie:
		// Browsers do send one name twice, so that is no reason to refuse.
		value, _ := only(part, cookies(req.Header, part.Name))
		return value, nil
	case config.KeyPath:
		for _, c := range o.candidates {
			if c.rule == r && c.pattern.HasWildcard(part.Name) {
				return string(c.pattern.Wildcard(&o.target, part.Name)), nil
			}
		}
	case config.KeyBody:
		if o.body == nil && o.bodyErr == nil && req.HTTP != nil {
			o.body, o.bodyErr = bodykey.Read(req.HTTP)
		}
		if o.body == nil || o.bodyErr != nil {
			return "", o.bodyErr
		}
		return o.body.Field(part.Name)
	}
	return "", nil
}

// only fails if values differ: we cannot know which the application reads.
func only(part config.KeyPart, values iter.Seq[string]) (first string, err error) {
	seen := false
	for value := range values {
		if seen && value != first {
			message := fmt.Sprintf("The request gives %s more than one value.", part)
			return "", &bodykey.Error{Status: http.StatusBadRequest, Code: "duplicate_field", Message: message}
		}
		first, seen = value, true
	}
	return first, nil
}

// cookies yields the values of a cookie, without quotes or escapes. net/http drops some that other servers accept.
func cookies(header http.Header, name string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, line := range header["Cookie"] {
			for pair := range strings.SplitSeq(line, ";") {
				if field, value, _ := strings.Cut(pair, "="); strings.TrimSpace(field) == name && !yield(unescape(strings.Trim(value, `" `))) {
					return
				}
			}
		}
	}
}

// isSecret reports whether a caller may have put a credential in a part of that kind.
func isSecret(kind config.KeyKind) bool {
	return kind == config.KeyHeader || kind == config.KeyQuery || kind == config.KeyCookie || kind == config.KeyPath || kind == config.KeyBody
}

// Label is Outcome.Label for the key of one of r's own charges.
func Label(r *config.Rule, key string) string {
	key, preflight := strings.CutPrefix(key, preflightKey)
	parts := strings.SplitN(key, separator, len(r.Key))
	for i, part := range parts {
		if escaped, ok := strings.CutPrefix(part, valueMark); ok {
			parts[i] = unescaper.Replace(escaped)
		}
		switch kind := r.Key[i].Kind; {
		case kind == config.KeyGlobal:
			parts[i] = "everyone"
		case isSecret(kind) && !isAddressPart(part):
			parts[i] = fingerprint(parts[i])
		}
	}
	if preflight {
		return strings.Join(parts, separator) + " (preflights)"
	}
	return strings.Join(parts, separator)
}

func fingerprint(secret string) string { return "sha256:" + clients.Fingerprint(secret) }
