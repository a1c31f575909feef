package route

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// Covers reports whether r matches as it was sent, and however else a server might read it.
func (p *Pattern) Covers(r *Request) bool {
	switch {
	case p.host != "" && p.host != string(r.foldedHost()):
		return false
	case !admits(p.method, r.method) || slices.ContainsFunc(r.overrides, func(m string) bool { return !admits(p.method, m) }):
		return false
	}
	for _, reading := range r.readings[:r.certain] {
		if _, ok := p.capture(reading, ""); !ok {
			return false
		}
	}
	return p.matchesAsSent(r.path)
}

// Wildcard returns what {name} stands for in r, decoded and in lower case, so that every spelling
// of one value gives the same bytes. They hold until r is set again, and are empty if there are none.
func (p *Pattern) Wildcard(r *Request, name string) []byte {
	for n := range r.readings {
		i := n
		if n < r.certain {
			i = r.certain - 1 - n // The most rewritten reading comes first.
		}
		if value, _ := p.capture(r.readings[i], name); len(value) > 0 {
			return value
		}
	}
	return nil
}

// admits reports whether a pattern's method matches a request's. Servers answer HEAD with the handler for GET.
func admits(pattern, method string) bool {
	return pattern == "" || pattern == method || strings.EqualFold(pattern, method) ||
		pattern == http.MethodGet && strings.EqualFold(method, http.MethodHead)
}

// capture reports whether a reading matches, and what the wildcard of that name then stands for.
func (p *Pattern) capture(reading []byte, name string) (value []byte, ok bool) {
	for i := range p.segments {
		if len(reading) == 0 {
			return nil, false
		}
		var segment []byte
		segment, reading = cutSegment(reading)
		switch s := &p.segments[i]; {
		case s.wildcard == "" && s.folded != string(segment):
			return nil, false
		case s.wildcard == name:
			value = segment
		}
	}
	switch {
	case len(reading) == 0:
	case !p.subtree:
		return nil, false
	case p.rest == name:
		value = reading[1:]
	}
	return value, true
}

// matchesAsSent matches a path as http.ServeMux does, but without cleaning it.
func (p *Pattern) matchesAsSent(path string) bool {
	for i := range p.segments {
		if path == "" {
			return false
		}
		segment, _, _ := strings.Cut(path[1:], "/")
		path = path[1+len(segment):]
		if decoded, err := url.PathUnescape(segment); err == nil {
			segment = decoded
		}
		if s := &p.segments[i]; segment == "" || s.wildcard == "" && s.literal != segment {
			return false
		}
	}
	switch {
	case p.subtree:
		return path != ""
	case p.slashEnd:
		return path == "/"
	}
	return path == ""
}
