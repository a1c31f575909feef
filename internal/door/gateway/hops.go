package gateway

import (
	"net/http"
	"strings"
)

// hopByHop holds the names, beyond the usual ones, of the fields that are meant for one connection only.
type hopByHop map[string]bool

// hopByHopIn returns those that h names in Connection.
func hopByHopIn(h http.Header) (named hopByHop) {
	for _, list := range h["Connection"] {
		if list == "keep-alive" {
			continue
		}
		if named == nil {
			named = hopByHop{}
		}
		for name := range strings.SplitSeq(list, ",") {
			named[http.CanonicalHeaderKey(strings.TrimSpace(name))] = true
		}
	}
	return named
}

func (named hopByHop) has(name string) bool {
	switch name {
	case "Connection", "Proxy-Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization",
		"Te", "Trailer", "Transfer-Encoding", "Upgrade":
		return true
	}
	return named != nil && named[name]
}

// addEndToEnd adds to a response's header the fields of from that are not hop-by-hop. It shares their values.
func addEndToEnd(to, from http.Header) {
	hops := hopByHopIn(from)
	for name, values := range from {
		if hops.has(name) {
			continue
		}
		if before := to[name]; before != nil {
			values = append(before, values...)
		}
		to[name] = values
	}
}
