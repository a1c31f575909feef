package route

import (
	"slices"
	"sync"
	"unique"
)

// A Table finds the patterns that match a request, in a time that does not depend on how many others it holds.
type Table struct {
	patterns []Pattern
	anyHost  node
	hosts    map[string]*node
}

type node struct {
	literals map[string]*node
	literal  string // The first literal stands apart from the map, since most nodes have no other.
	next     *node
	wildcard *node
	ending   []entry // These patterns end here.
	below    []entry // These also cover all below.
}

type entry struct {
	method  string
	pattern int
}

// NewTable returns a table whose answers are indexes into patterns.
func NewTable(patterns []Pattern) *Table {
	t := &Table{patterns: patterns}
	for i := range patterns {
		p, n := &patterns[i], &t.anyHost
		if p.host != "" {
			n = child(&t.hosts, p.host)
		}
		for _, s := range p.segments {
			if s.wildcard == "" {
				n = n.grow(s.folded)
				continue
			}
			if n.wildcard == nil {
				n.wildcard = new(node)
			}
			n = n.wildcard
		}
		method := unique.Make(p.method).Value() // One shared copy stays in the cache.
		if p.subtree {
			n.below = append(n.below, entry{method, i})
		} else {
			n.ending = append(n.ending, entry{method, i})
		}
	}
	return t
}

func (n *node) grow(literal string) *node {
	if n.next == nil {
		n.literal, n.next = literal, new(node)
	}
	if n.literal == literal {
		return n.next
	}
	return child(&n.literals, literal)
}

func child(children *map[string]*node, name string) *node {
	if *children == nil {
		*children = map[string]*node{}
	}
	if (*children)[name] == nil {
		(*children)[name] = new(node)
	}
	return (*children)[name]
}

// Match returns the patterns that some reading of r matches, in order. It overwrites buffer.
func (t *Table) Match(r *Request, buffer []int) []int {
	found := buffer[:0]
	var host *node
	if t.hosts != nil {
		host = t.hosts[string(r.foldedHost())]
	}
	for _, reading := range r.readings {
		found = t.anyHost.collect(r, reading, found)
		if host != nil {
			found = host.collect(r, reading, found)
		}
	}
	if len(found) > 1 {
		slices.Sort(found)
		found = slices.Compact(found)
	}
	return found
}

func (n *node) collect(r *Request, path []byte, found []int) []int {
	for n != nil {
		if len(n.below) > 0 {
			found = withMethod(n.below, r, found)
		}
		if len(path) == 0 {
			return withMethod(n.ending, r, found)
		}
		var segment []byte
		segment, path = cutSegment(path)
		if n.wildcard != nil {
			found = n.wildcard.collect(r, path, found)
		}
		if n.literal == string(segment) {
			n = n.next
		} else {
			n = n.literals[string(segment)]
		}
	}
	return found
}

func withMethod(entries []entry, r *Request, found []int) []int {
	for _, e := range entries {
		admitted := admits(e.method, r.method)
		for _, method := range r.overrides {
			admitted = admitted || admits(e.method, method)
		}
		if admitted {
			found = append(found, e.pattern)
		}
	}
	return found
}

// Covers reports whether one of the patterns covers r. A nil Table covers nothing.
func (t *Table) Covers(r *Request) bool {
	return t != nil && slices.ContainsFunc(t.Match(r, make([]int, 0, 8)), func(i int) bool { return t.patterns[i].Covers(r) })
}

var requestPool = sync.Pool{New: func() any { return new(Request) }}

// Choose returns the one pattern that should serve a request, or -1: the most specific of those that
// match the path as it was sent. A host beats none, then a literal a wildcard from the left, then a method none.
func (t *Table) Choose(method, host, path string) int {
	r := requestPool.Get().(*Request)
	defer requestPool.Put(r)
	_ = r.Set(method, host, path) // The first reading is there even after an error.
	r.readings = r.readings[:1]
	best := -1
	for _, i := range t.Match(r, make([]int, 0, 16)) {
		if p := &t.patterns[i]; p.matchesAsSent(r.path) && (best < 0 || p.beats(&t.patterns[best])) {
			best = i
		}
	}
	return best
}

func (p *Pattern) beats(q *Pattern) bool {
	if (p.host == "") != (q.host == "") {
		return p.host != ""
	}
	for i := range min(len(p.segments), len(q.segments)) {
		if literal := p.segments[i].wildcard == ""; literal != (q.segments[i].wildcard == "") {
			return literal
		}
	}
	switch {
	case len(p.segments) != len(q.segments):
		return len(p.segments) > len(q.segments)
	case p.subtree != q.subtree:
		return q.subtree
	}
	return p.method != "" && q.method == ""
}
