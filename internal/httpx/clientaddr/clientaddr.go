// Package clientaddr finds the address of a request's client, and the key that limits it.
package clientaddr

import (
	"cmp"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
)

// A Resolver looks past trusted proxies. The zero Resolver trusts none, so the client is the TCP peer.
type Resolver struct {
	trusted []netip.Prefix
	header  string
	watch   *Watch
}

// New returns a Resolver that believes header, X-Forwarded-For if empty, when the peer is in trusted.
// The header holds a list of addresses or, if it is Forwarded, the elements of RFC 7239.
func New(trusted []netip.Prefix, header string) Resolver {
	return Resolver{trusted: trusted, header: http.CanonicalHeaderKey(cmp.Or(header, "X-Forwarded-For"))}
}

// ParsePrefix reads a CIDR range or a single address.
func ParsePrefix(text string) (netip.Prefix, error) {
	text = strings.TrimSpace(text)
	prefix, err := netip.ParsePrefix(text)
	if addr, addrErr := netip.ParseAddr(text); addrErr == nil {
		prefix, err = addr.Prefix(addr.BitLen())
	}
	if err != nil {
		return netip.Prefix{}, fmt.Errorf("%q is not an address or a CIDR range such as 10.0.0.0/8", text)
	}
	if prefix.Addr().Is4In6() && prefix.Bits() >= 96 {
		prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-96)
	}
	return prefix.Masked(), nil
}

// Trusts reports whether addr is a trusted proxy.
func (r Resolver) Trusts(addr netip.Addr) bool {
	return slices.ContainsFunc(r.trusted, func(p netip.Prefix) bool { return p.Contains(addr) })
}

// Header returns the canonical name of the forwarding header.
func (r Resolver) Header() string { return r.header }

// Addr returns the address of req's client, never IPv4-mapped and with no zone. It is not valid if the peer has none.
func (r Resolver) Addr(req *http.Request) netip.Addr {
	addr, _ := r.Resolve(req.RemoteAddr, req.Header)
	return addr
}

// Key returns the [Key] of req's client.
func (r Resolver) Key(req *http.Request) string {
	// With no proxy to look for, an IPv4 peer as net/http spells it needs no parsing.
	if peer := req.RemoteAddr; len(r.trusted) == 0 && len(peer) > 0 && '1' <= peer[0] && peer[0] <= '9' {
		if colon := strings.IndexByte(peer, ':'); colon >= len("0.0.0.0") {
			return peer[:colon]
		}
	}
	_, key := r.Resolve(req.RemoteAddr, req.Header)
	return key
}

// Resolve returns the client's address and its [Key], and allocates nothing for IPv4. It walks from the peer
// leftwards through the forwarding header, to the first hop that is not trusted. An entry that is no address
// ends the walk at the proxy that wrote it, since whatever stands before it is unverified.
func (r Resolver) Resolve(peer string, header http.Header) (addr netip.Addr, key string) {
	addr, key, _ = r.Find(peer, header)
	return addr, key
}

// Find is Resolve, and also reports whether the client's address could be read. If not, addr is that of a proxy.
func (r Resolver) Find(peer string, header http.Header) (addr netip.Addr, key string, readable bool) {
	addr, key = parsePeer(peer)
	readable = addr.IsValid()
	if r.Trusts(addr) {
		lines := header[r.header]
		readable = len(lines) > 0 || r.watch == nil || r.headerNamingAnother(addr, header) == ""
		for entry := range hopsFromRight(lines, r.header) {
			hop, hopKey := parse(entry)
			if !hop.IsValid() {
				readable = false
				break
			}
			addr, key = hop, hopKey
			if !r.Trusts(addr) {
				break
			}
		}
	}
	if r.watch != nil {
		r.watch.note(&r, addr, header, readable)
	}
	if key == "" {
		key = Key(addr)
	}
	return addr, key, readable
}

// Peer returns the address in a request's RemoteAddr. A Unix socket's peer counts as 127.0.0.1.
func Peer(remoteAddr string) netip.Addr {
	addr, _ := parsePeer(remoteAddr)
	return addr
}

// nat64 holds the whole IPv4 internet as an IPv6-only server sees it, which must not be one client.
var nat64 = netip.MustParsePrefix("64:ff9b::/96")

// Key returns what addr is limited under: "192.0.2.1", or for IPv6 its network, "2001:db8::/64".
// All addresses that are not valid share the key "unknown".
func Key(addr netip.Addr) string {
	switch addr = addr.Unmap(); {
	case !addr.IsValid():
		return "unknown"
	case addr.Is4():
		return addr.String()
	case nat64.Contains(addr):
		return netip.AddrFrom4([4]byte(addr.AsSlice()[12:])).String()
	}
	network, _ := addr.Prefix(64)
	return string(network.AppendTo(make([]byte, 0, len("ffff:ffff:ffff:ffff::/64"))))
}

func parsePeer(peer string) (addr netip.Addr, key string) {
	if peer == "" || peer[0] == '@' || peer[0] == '/' {
		peer = "127.0.0.1"
	}
	return parse(peer)
}

// parse reads an address with or without a port. IPv4 has one spelling, so its text is returned as its key.
func parse(text string) (addr netip.Addr, key string) {
	if bracketed, ok := strings.CutPrefix(text, "["); ok {
		text, _, _ = strings.Cut(bracketed, "]")
	} else if colon := strings.IndexByte(text, ':'); colon >= len("0.0.0.0") {
		text = text[:colon] // no group of an IPv6 address is as long
	}
	addr, err := netip.ParseAddr(text)
	if err != nil { // Some balancers put a port behind an IPv6 address that has no brackets.
		addr, _ = netip.ParseAddr(withoutPort(text))
	}
	if addr.Is4() {
		return addr, text
	}
	return addr.Unmap().WithZone(""), ""
}
