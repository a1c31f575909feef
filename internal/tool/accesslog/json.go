package accesslog

import (
	"errors"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// These bound a line's nesting, and the keys whose meaning one parser remembers.
const (
	maxBrackets = 10_000
	maxNodes    = 10_000
)

// A jsonNode is what a key means at one place in a line.
type jsonNode struct {
	path     string // It is folded.
	sources  []int
	unit     float64 // It is the unit of durations, if the key shows which program wrote the log.
	leadsOn  bool    // Some source lies inside it.
	children map[string]*jsonNode
}

func (p *parser) child(parent *jsonNode, key string) *jsonNode {
	if n := parent.children[key]; n != nil {
		return n
	}
	n := &jsonNode{path: parent.path + fold(key), children: map[string]*jsonNode{}}
	n.sources, n.unit = p.sourcesNamed(n.path), writerUnits[n.path]
	n.leadsOn = n.path != parent.path && slices.ContainsFunc(p.sources, func(s source) bool {
		return len(s.folded) > len(n.path) && strings.HasPrefix(s.folded, n.path)
	})
	p.nodes++
	if p.nodes <= maxNodes {
		parent.children[strings.Clone(key)] = n
	}
	return n
}

func (p *parser) parseJSON(line string) error {
	if len(line) > maxBrackets && strings.Count(line, "[")+strings.Count(line, "{") > maxBrackets || !gjson.Valid(line) {
		return errors.New("it is not a whole JSON object")
	}
	p.walk(&p.json, gjson.Parse(line))
	v := p.values
	if v[Address] == "" && v[Key] == "" && v[Path] == "" && len(p.costs) == 0 && v[Name] == "" && v[Amount] == "" {
		return errors.New("it has no address, key, path or cost under a name that is known; see --field and --key-field")
	}
	if p.durationUnit == millisecond && v[Path] == "" && v[Status] == "0" { // Envoy also logs TCP connections.
		return errNoRequest
	}
	p.line = line
	p.finishNamed()
	return nil
}

func (p *parser) walk(parent *jsonNode, object gjson.Result) {
	object.ForEach(func(key, value gjson.Result) bool {
		n := p.child(parent, key.Str)
		if n.unit != 0 {
			p.durationUnit = n.unit
		}
		switch {
		case value.IsObject():
			if n.leadsOn {
				p.walk(n, value)
			}
		case n.sources == nil:
		case value.IsArray(): // Caddy lists the values of a header.
			var items []string
			for _, item := range value.Array() {
				items = append(items, item.String())
			}
			p.offer(n.sources, strings.Join(items, ", "))
		case value.Type == gjson.Number:
			p.offer(n.sources, value.Raw)
		default:
			p.offer(n.sources, value.Str)
		}
		return true
	})
}

// unwrapContainer returns the line inside one that Docker's json-file driver or a Kubernetes runtime wrote.
func unwrapContainer(line string) string {
	if strings.HasPrefix(line, `{"log":"`) && strings.Contains(line, `","stream":"std`) {
		return strings.TrimSpace(gjson.Get(line, "log").Str)
	}
	if len(line) > 4 && line[4] == '-' {
		_, rest, _ := strings.Cut(line, " ")
		if inner, found := strings.CutPrefix(rest, "stdout F "); found {
			return inner
		}
	}
	return line
}
