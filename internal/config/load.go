package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Bounds on a policy file.
const (
	MaxFileBytes = 16 << 20
	MaxValues    = 1_000_000 // with aliases written out
	MaxDepth     = 16
)

// Load reads and validates the policy at path. What is wrong within the file comes as [Problems].
func Load(path string) (*File, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, MaxFileBytes+1))
	if err != nil {
		return nil, err
	}
	return Parse(path, data)
}

// Parse is Load for the content of the file at path, which may be empty. It reads no other file.
func Parse(path string, data []byte) (*File, error) {
	r := &report{path: path}
	if len(data) > MaxFileBytes {
		return nil, Problems{{Path: path, Message: fmt.Sprintf("the file is over %d MiB", MaxFileBytes>>20)}}
	}
	root, err := parseYAML(data, path, 0)
	if err != nil {
		return nil, err
	}
	if root == nil {
		return nil, Problems{{Path: path, Line: 1, Message: "the file is empty: flyball init writes a starter"}}
	}
	top := place{report: r, node: root, line: root.Line}
	if version := top.at("version"); version.node != nil {
		if n, err := strconv.Atoi(version.node.Value); err == nil && n > Version {
			version.errorf("is %d, but this release reads only version %d: upgrade flyball", n, Version)
			return nil, r.err()
		}
	}
	f := &File{Path: path}
	d := decoder{dir: filepath.Dir(path), variables: true}
	if d.value(top, reflect.ValueOf(f).Elem()); root.Kind == yaml.MappingNode {
		f.validate(top)
	}
	if err := r.err(); err != nil {
		return nil, err
	}
	return f, nil
}

// parseYAML returns the one document of data, without aliases or merge keys, or nil if there is
// none. Its lines count as if skipped lines came before it.
func parseYAML(data []byte, path string, skipped int) (*yaml.Node, error) {
	var root *yaml.Node
	for parser := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		switch err := parser.Decode(&document); {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, nil
		case errors.Is(err, io.EOF):
			flat := flattener{skipped: skipped}
			if problem := flat.node(&root, 0); problem != nil {
				problem.Path = path
				return nil, Problems{*problem}
			}
			return root, nil
		case err != nil:
			problem := syntaxProblem(data, err)
			problem.Path, problem.Line = path, problem.Line+skipped
			return nil, Problems{problem}
		case isNull(document.Content[0]):
		case root != nil:
			return nil, Problems{{Path: path, Line: document.Line + skipped, Message: "a second YAML document starts here: remove the ---"}}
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
