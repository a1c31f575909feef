package grpclimit

import (
	"context"
	"net"
	"net/http"
	"strings"

	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/internal/engine/core"
	"github.com/flyball/flyball/internal/httpx/clientaddr"
	"github.com/flyball/flyball/internal/httpx/keyed"
)

// A Key says whose allowance a call spends. It follows the rules of httplimit.Key,
// and gives the same client the same key, so one limit can cover both protocols.
type Key struct {
	value      func(context.Context) string // It is nil if the key is the address.
	addresses  clientaddr.Resolver
	perAddress int64
}

// ClientIP keys by the client's address: the peer, unless [Key.Behind] names proxies. IPv6 clients are grouped by /64.
func ClientIP() Key { return Key{} }

// Metadata keys by a metadata value, and a call without it by its address, apart from all real values.
// A caller can invent values, so each address is also held to 10 times the limit: see [Key.PerAddress].
func Metadata(name string) Key {
	name = strings.ToLower(name)
	return KeyFunc(func(ctx context.Context) string {
		if values := metadata.ValueFromIncomingContext(ctx, name); len(values) > 0 {
			return values[0]
		}
		return ""
	}).PerAddress(keyed.DefaultPerAddress)
}

// KeyFunc keys by what value returns, such as the signed-in user. If that is empty, it keys by the
// address, apart from all real values. If callers can invent the value, add [Key.PerAddress].
func KeyFunc(value func(context.Context) string) Key { return Key{value: value} }

// Global gives all calls one key.
func Global() Key { return KeyFunc(func(context.Context) string { return core.GlobalKey }) }

// Behind names the proxies, by address or CIDR range, whose x-forwarded-for is believed. It panics on a bad one.
func (k Key) Behind(trustedProxies ...string) Key { return k.BehindHeader("", trustedProxies...) }

// BehindHeader is Behind for proxies that write another header.
func (k Key) BehindHeader(header string, trustedProxies ...string) Key {
	k.addresses = keyed.Resolver(header, trustedProxies)
	return k
}

// PerAddress also holds each address to times the limit, under the name LIMIT/address. 0 turns that off.
func (k Key) PerAddress(times int64) Key {
	k.perAddress = times
	return k
}

// Of returns the call's key, for [flyball.Limit.For]. Only [By] and [Key.Charges] apply PerAddress.
func (k Key) Of(ctx context.Context) string {
	if k.value == nil {
		return k.address(ctx)
	}
	if value := k.value(ctx); value != "" {
		return keyed.Value(value)
	}
	return keyed.Missing(k.address(ctx))
}

// Charges returns a function for [Options].Charges that charges each of limits 1, to the call's key.
func (k Key) Charges(limits ...flyball.Limit) func(ctx context.Context, method string) []flyball.Charge {
	all := keyed.NewLimits(limits, k.perAddress)
	return func(ctx context.Context, _ string) []flyball.Charge {
		return all.Append(make([]flyball.Charge, 0, all.Len()), k.Of(ctx), func() string { return k.address(ctx) })
	}
}

func (k *Key) address(ctx context.Context) string {
	remote := "unknown"
	if p, ok := peer.FromContext(ctx); ok && p.Addr != nil {
		if tcp, ok := p.Addr.(*net.TCPAddr); ok && k.addresses.Header() == "" {
			return clientaddr.Key(tcp.AddrPort().Addr())
		}
		remote = p.Addr.String()
	}
	name := k.addresses.Header()
	_, key := k.addresses.Resolve(remote, http.Header{name: metadata.ValueFromIncomingContext(ctx, strings.ToLower(name))})
	return key
}
