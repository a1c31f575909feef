package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"sort"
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
			moveDown(root, skipped)
			problem := new(flattener).node(&root, 0)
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

var syntaxLine = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)

// slips are the ways in which people break YAML in these files, seen in a line without its quoted text and comment.
var slips = []struct {
	pattern *regexp.Regexp
	advice  string
}{
	{regexp.MustCompile(`^ *\t\s*\S`), "indent with spaces, not tabs"},
	{regexp.MustCompile(`(^ *|[:-])\x{a0}`), "replace the no-break space by a plain one"},
	{regexp.MustCompile("^```"), "remove this line of Markdown"},
	{regexp.MustCompile(`(^|\s)[\[{].*[/$]\{`), `between [ ] or { }, put quotes around a value with braces, as in ["/users/{id}"]`},
	{regexp.MustCompile(`\{.*: :\d`), `put quotes around the address, as in ":8080"`},
	{regexp.MustCompile(`[\s\[]\*([\s,\]}]|$)`), `put quotes around the asterisk: "*"`},
	{regexp.MustCompile(`^[^\[{]*: [^\[{]*: `), `put quotes around a value that has ": " in it`},
}

var quotedOrComment = regexp.MustCompile(`"[^"]*"|'[^']*'|(^|\s)#.*`)

// syntaxProblem finds the first line with which data fails as it did, because the parser often names
// the start of the block instead.
func syntaxProblem(data []byte, err error) Problem {
	parts := syntaxLine.FindStringSubmatch(err.Error())
	named, _ := strconv.Atoi(parts[1])
	reason := parts[2]
	lines, ends := slices.Collect(bytes.Lines(data)), []int{0}
	for _, line := range lines {
		ends = append(ends, ends[len(ends)-1]+len(line))
	}
	at := sort.Search(len(lines)-1, func(i int) bool {
		if i+1 < named {
			return false
		}
		var err error
		for parser := yaml.NewDecoder(bytes.NewReader(data[:ends[i+1]])); err == nil; {
			err = parser.Decode(new(yaml.Node))
		}
		return strings.HasSuffix(err.Error(), reason)
	})
	if strings.Contains(reason, "UTF-8") {
		return Problem{Line: at + 1, Message: "this line is not UTF-8: save the file in that encoding"}
	}
	for i := at; i >= max(at-1, 0); i-- { // A slip may show only on the next line.
		line := quotedOrComment.ReplaceAll(lines[i], nil)
		for _, slip := range slips {
			if slip.pattern.Match(line) {
				return Problem{Line: i + 1, Message: "invalid YAML: " + slip.advice}
			}
		}
	}
	return Problem{Line: at + 1, Message: "invalid YAML: " + shorten(reason) + ": check the indentation, quotes and brackets"}
}

func moveDown(node *yaml.Node, lines int) {
	node.Line += lines
	for _, inner := range node.Content {
		moveDown(inner, lines)
	}
}

// A flattener replaces aliases and merge keys by what they stand for, within bounds.
type flattener struct{ values, bytes int }

func (f *flattener) node(slot **yaml.Node, depth int) *Problem {
	if (*slot).Kind == yaml.AliasNode {
		*slot = (*slot).Alias
	}
	node := *slot
	f.values, f.bytes = f.values+1, f.bytes+len(node.Value)
	switch {
	case depth > MaxDepth:
		return &Problem{Line: node.Line, Message: fmt.Sprintf("values nest over %d deep", MaxDepth)}
	case f.values > MaxValues || f.bytes > 2*MaxFileBytes:
		return &Problem{Line: node.Line, Message: fmt.Sprintf("with aliases written out, there are over %d values or %d MiB",
			MaxValues, 2*MaxFileBytes>>20)}
	case node.Style&yaml.TaggedStyle != 0 && node.Tag != "!!str":
		return &Problem{Line: node.Line, Message: "YAML tags are not read: " +
			"put quotes around a value that starts with !, and write a variable as ${NAME}"}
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
