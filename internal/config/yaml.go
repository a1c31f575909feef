package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// parseYAML returns the one document of data, without aliases or merge keys, or nil if there is
// none. Its lines count as if skipped lines came before it.
func parseYAML(data []byte, skipped int) (*yaml.Node, *Problem) {
	var root *yaml.Node
	for parser := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		switch err := parser.Decode(&document); {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, nil
		case errors.Is(err, io.EOF):
			flat := flattener{skipped: skipped}
			problem := flat.node(&root, 0)
			return root, problem
		case err != nil:
			problem := syntaxProblem(data, err)
			problem.Line += skipped
			return nil, &problem
		case isNull(document.Content[0]):
		case root != nil:
			return nil, &Problem{Line: document.Line + skipped, Message: "a second YAML document starts here: remove the ---"}
		default:
			root = document.Content[0]
		}
	}
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.Tag == "!!null" }

var syntaxLine = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)

// slips are the ways in which people break YAML in these files.
var slips = []struct {
	pattern *regexp.Regexp
	advice  string
}{
	{regexp.MustCompile(`^ *\t`), "indent with spaces, not tabs"},
	{regexp.MustCompile(`^[^"'#]*[\[{][^"'#]*[/$]\{`), `between [ ] or { }, put quotes around a value with braces, as in ["/users/{id}"]`},
	{regexp.MustCompile(`^[^"'#]*[\[{][^"'#]*: :\d`), `put quotes around the address, as in ":8080"`},
	{regexp.MustCompile(`^[^"'#]*[\s\[]\*[\s,\]]*$`), `put quotes around the asterisk: "*"`},
	{regexp.MustCompile(`^[^"'#\[{]*: [^"'#\[{]*: `), `put quotes around a value that has ": " in it`},
}

// syntaxProblem looks for a known slip, because the parser often names the start of the block instead.
func syntaxProblem(data []byte, err error) Problem {
	problem := Problem{Line: 1, Message: err.Error()}
	if parts := syntaxLine.FindStringSubmatch(problem.Message); parts != nil {
		problem.Message = problem.Message[len(parts[0]):]
		problem.Line, _ = strconv.Atoi(parts[1])
		problem.Line = max(problem.Line, 1)
	}
	problem.Message = "invalid YAML: " + problem.Message
	number := 0
	for line := range bytes.Lines(data) {
		if number++; number < problem.Line {
			continue
		}
		for _, slip := range slips {
			if slip.pattern.Match(line) {
				problem.Line, problem.Message = number, "invalid YAML: "+slip.advice
				return problem
			}
		}
	}
	if strings.Contains(problem.Message, "expected") {
		problem.Message += "; check the indentation, quotes and brackets from here on"
	}
	return problem
}

// A flattener replaces aliases and merge keys by what they stand for, within bounds.
type flattener struct {
	values  int
	skipped int
}

func (f *flattener) node(slot **yaml.Node, depth int) *Problem {
	node, shared := *slot, (*slot).Kind == yaml.AliasNode
	if node.Column >= 0 { // marks a node whose line is already moved
		node.Line, node.Column = node.Line+f.skipped, -1
	}
	switch f.values++; {
	case shared:
		*slot = node.Alias
		return f.node(slot, depth)
	case depth > MaxDepth:
		return &Problem{Line: node.Line, Message: fmt.Sprintf("values nest over %d deep", MaxDepth)}
	case f.values > MaxValues:
		return &Problem{Line: node.Line, Message: fmt.Sprintf("there are over %d values, with aliases written out", MaxValues)}
	}
	for i := range node.Content {
		if problem := f.node(&node.Content[i], depth+1); problem != nil {
			return problem
		}
	}
	if node.Kind == yaml.MappingNode && slices.ContainsFunc(node.Content, isMerge) {
		return merge(node)
	}
	return nil
}

func isMerge(key *yaml.Node) bool { return key.Tag == "!!merge" }

// merge writes out the << keys of a mapping, whose own entries win.
func merge(mapping *yaml.Node) *Problem {
	var entries, sources []*yaml.Node
	present := map[string]bool{}
	for entry := range slices.Chunk(mapping.Content, 2) {
		switch key, value := entry[0], entry[1]; {
		case !isMerge(key):
			entries, present[key.Value] = append(entries, key, value), true
		case value.Kind == yaml.SequenceNode:
			sources = append(sources, value.Content...)
		default:
			sources = append(sources, value)
		}
	}
	for _, source := range sources {
		if source.Kind != yaml.MappingNode {
			return &Problem{Line: mapping.Line, Message: "<< needs an alias of a mapping"}
		}
		for entry := range slices.Chunk(source.Content, 2) {
			if !present[entry[0].Value] {
				entries, present[entry[0].Value] = append(entries, entry...), true
			}
		}
	}
	mapping.Content = entries
	return nil
}
