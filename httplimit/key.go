package httplimit

import (
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/internal/clientaddr"
	"github.com/flyball/flyball/internal/core"
)

// A Key says whose allowance a request spends. Its methods return changed copies. Like the
// constructors of limits, they panic on a bad constant. The zero Key is [ClientIP].
type Key struct {
	value      func(*http.Request) string // nil for the address
	addresses  clientaddr.Resolver
	perAddress int64
}

// ClientIP keys by the client's address: the TCP peer, unless [Key.Behind] names proxies.
// IPv6 clients are grouped by /64.
func ClientIP() Key { return Key{} }

// Header keys by a request header, and a request without it by its address, apart from all real values.
// A caller can invent values, so each address is also held to 10 times the limit: see [Key.PerAddress].
func Header(name string) Key {
	if name = http.CanonicalHeaderKey(name); name == "Host" {
		return KeyFunc(func(r *http.Request) string { return strings.ToLower(r.Host) }).PerAddress(10)
	}
	return KeyFunc(func(r *http.Request) string {
		if lines := r.Header[name]; len(lines) > 0 {
			return lines[0]
		}
		return ""
	}).PerAddress(10)
}

// KeyFunc keys by what value returns, such as the signed-in user. If that is empty, it keys by the
// address, apart from all real values. If callers can invent the value, add [Key.PerAddress].
func KeyFunc(value func(*http.Request) string) Key { return Key{value: value} }

// Global gives all requests one key.
func Global() Key { return KeyFunc(func(*http.Request) string { return "global" }) }

// Behind names the proxies, by address or CIDR range, whose X-Forwarded-For is believed.
// The client is then the last address in it that is not one of them.
func (k Key) Behind(trustedProxies ...string) Key { return k.BehindHeader("", trustedProxies...) }

// BehindHeader is Behind for proxies that write another header, such as CF-Connecting-IP or Forwarded.
func (k Key) BehindHeader(header string, trustedProxies ...string) Key {
	var trusted []netip.Prefix
	for _, text := range trustedProxies {
		prefix, err := clientaddr.ParsePrefix(text)
		if err != nil {
			panic("httplimit: trusted proxy " + err.Error())
		}
		trusted = append(trusted, prefix)
	}
	k.addresses = clientaddr.New(trusted, header)
	return k
}

// PerAddress also holds each address to times the limit, under the name LIMIT/address. 0 turns that off.
func (k Key) PerAddress(times int64) Key {
	if times < 0 {
		panic("httplimit: negative PerAddress")
	}
	k.perAddress = times
	return k
}

// Of returns r's key, for [flyball.Limit.For]. A value is its own key, and an address reads
// like "192.0.2.1" or "2001:db8::/64". Only [By] and [Key.Charges] apply PerAddress.
func (k Key) Of(r *http.Request) string { return k.of(r) }

// reserved starts the key of a request that lacks the value. It is doubled in a value that starts with it.
const reserved = "\x00"

func (k *Key) of(r *http.Request) string {
	if k.value == nil {
		return k.addresses.Key(r)
	}
	switch value := k.value(r); {
	case value == "":
		return reserved + k.addresses.Key(r)
	case strings.HasPrefix(value, reserved):
		return reserved + value
	default:
		return value
	}
}

// Charges returns a function for [Options].Charges that charges each of limits 1, to the request's key.
func (k Key) Charges(limits ...flyball.Limit) func(*http.Request) []flyball.Charge {
	keyed := k.bind(limits)
	return func(r *http.Request) []flyball.Charge {
		return keyed.appendCharges(make([]flyball.Charge, 0, len(keyed.limits)+len(keyed.addressLimits)), r)
	}
}

type keyedLimits struct {
	key                   Key
	limits, addressLimits []flyball.Limit
}

func (k Key) bind(limits []flyball.Limit) *keyedLimits {
	if slices.Contains(limits, flyball.Limit{}) {
		panic("httplimit: the zero Limit cannot be charged")
	}
	keyed := &keyedLimits{key: k, limits: slices.Clone(limits)}
	if k.perAddress > 0 {
		for _, limit := range limits {
			keyed.addressLimits = append(keyed.addressLimits, addressLimit(limit, k.perAddress))
		}
	}
	return keyed
}

func (l *keyedLimits) appendCharges(charges []flyball.Charge, r *http.Request) []flyball.Charge {
	key := l.key.of(r)
	for _, limit := range l.limits {
		charges = append(charges, limit.For(key))
	}
	if len(l.addressLimits) > 0 {
		key = l.key.addresses.Key(r)
	}
	for _, limit := range l.addressLimits {
		charges = append(charges, limit.For(key))
	}
	return charges
}

// addressLimit is a ceiling, not a second queue, so a leaky bucket's is a token bucket.
func addressLimit(limit flyball.Limit, times int64) flyball.Limit {
	scale := func(n int64) int64 { return min(limit.For("").Times(n).Times(times).Cost(), core.MaxAmount) }
	spec := limit.Spec()
	spec.Name, spec.Limit = spec.Name+"/address", scale(spec.Limit)
	if core.DefOf(limit).Kind.IsBucket() {
		spec.Algorithm, spec.Burst, spec.Queue = flyball.AlgorithmTokenBucket, scale(limit.Capacity()), 0
	}
	scaled, err := flyball.NewLimit(spec)
	if err != nil {
		panic("httplimit: " + err.Error())
	}
	return scaled
}
