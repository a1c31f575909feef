// Package keys writes and reads the keys that rules charge. Stored state depends on their bytes.
package keys

import (
	"net/netip"
	"strings"

	"github.com/flyball/flyball/internal/cost/bodykey"
	"github.com/flyball/flyball/internal/cost/llm"
	"github.com/flyball/flyball/internal/httpx/clientaddr"
	"github.com/flyball/flyball/internal/rules/clients"
	"github.com/flyball/flyball/internal/rules/config"
)

// A key is its parts with a separator between them. A part is an address, or a value in a form that no
// address has. Most values are their own part, which costs no allocation.
const (
	Separator = "|"
	valueMark = "="
	Preflight = "=preflight" + Separator // It goes before the key of a CORS preflight.
)

var (
	escaper   = strings.NewReplacer("%", "%25", Separator, "%7C")
	unescaper = strings.NewReplacer("%25", "%", "%7C", Separator)
)

// Value returns the part of a key that stands for value.
func Value(value string) string {
	if isAddressPart(value) || strings.HasPrefix(value, valueMark) || strings.IndexByte(value, Separator[0]) >= 0 {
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

// Address reads an address, or the network that stands for an IPv6 one.
func Address(text string) (string, bool) {
	addr, err := netip.ParseAddr(strings.TrimSuffix(text, "/64"))
	if err != nil {
		return "", false
	}
	return clientaddr.Key(addr.WithZone("")), true
}

// OfClient returns the value that a client gives a part of a key.
func OfClient(client *clients.Client, part config.KeyPart) string {
	switch part.Kind {
	case config.KeyAttr:
		return client.Attr(part.Name)
	case config.KeyClaim:
		return client.Claim(part.Name)
	}
	return client.Name
}

// IsSecret reports whether a caller may have put a credential in a part of that kind.
func IsSecret(kind config.KeyKind) bool {
	return kind == config.KeyHeader || kind == config.KeyQuery || kind == config.KeyCookie ||
		kind == config.KeyPath || kind == config.KeyBody
}

// Label names whom a key of r stands for. Whatever may be a secret shows only as a fingerprint.
func Label(r *config.Rule, key string) string {
	key, preflight := strings.CutPrefix(key, Preflight)
	parts := strings.SplitN(key, Separator, len(r.Key))
	for i, part := range parts {
		if escaped, ok := strings.CutPrefix(part, valueMark); ok {
			parts[i] = unescaper.Replace(escaped)
		}
		switch kind := r.Key[i].Kind; {
		case kind == config.KeyGlobal:
			parts[i] = "everyone"
		case IsSecret(kind) && !isAddressPart(part):
			parts[i] = Fingerprint(parts[i])
		}
	}
	if preflight {
		return strings.Join(parts, Separator) + " (preflights)"
	}
	return strings.Join(parts, Separator)
}

// Fingerprint stands for a secret wherever people look.
func Fingerprint(secret string) string { return "sha256:" + clients.Fingerprint(secret) }

// Typed returns the key that a request with the values in text would have under r, and the client's name among them.
func Typed(r *config.Rule, text string) (key, client string, ok bool) {
	for i, part := range r.Key {
		value := text
		if i < len(r.Key)-1 {
			if value, text, ok = strings.Cut(text, Separator); !ok {
				return "", "", false
			}
		}
		if part.Kind == config.KeyClient {
			client = value
		}
		value = TypedPart(part.Kind, value)
		if i > 0 {
			value = key + Separator + value
		}
		key = value
	}
	return key, client, true
}

// TypedPart is Typed for one part.
func TypedPart(kind config.KeyKind, value string) string {
	switch kind {
	case config.KeyGlobal:
		return ""
	case config.KeyClient, config.KeyIP:
		if strings.ContainsAny(value, ".:") {
			if address, ok := Address(value); ok {
				return address
			}
		}
	case config.KeyPath:
		value = strings.ToLower(strings.ToUpper(value))
	case config.KeyModel:
		value = llm.NormalizeModel(value)
	case config.KeyBody:
		value = bodykey.Normalize(value)
	}
	return Value(value)
}
