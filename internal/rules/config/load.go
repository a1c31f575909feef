package config

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"strconv"

	"go.yaml.in/yaml/v3"
)

// These bound a policy file.
const (
	MaxFileBytes = 8 << 20
	MaxValues    = 1_000_000 // They are counted with aliases written out.
	MaxDepth     = 16
)

// Load reads and validates the policy at path. What is wrong within the file comes as [Problems].
func Load(path string) (*File, error) { return load(path, nil) }

func load(path string, trim func(top place)) (*File, error) {
	data, err := readFile(path)
	if err != nil {
		return nil, err
	}
	return parse(path, data, trim)
}

// readFile stops once it is clear that the file is too large.
func readFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, MaxFileBytes+1))
}

// Parse is Load for the content of the file at path, which may be empty. It reads no other file.
func Parse(path string, data []byte) (*File, error) { return parse(path, data, nil) }

func parse(path string, data []byte, trim func(top place)) (*File, error) {
	root, err := parseFile(path, data, "flyball init writes a starter")
	if err != nil {
		return nil, err
	}
	return decodeFile(&report{path: path, expanded: map[string]string{}}, root, trim)
}

// parseFile returns the one document of a file. advice is for one that is empty.
func parseFile(path string, data []byte, advice string) (*yaml.Node, error) {
	if len(data) > MaxFileBytes {
		return nil, Problems{{Path: path, Message: fmt.Sprintf("the file is over %d MiB", MaxFileBytes>>20)}}
	}
	root, problem := parseYAML(data, 0)
	if problem != nil {
		problem.Path = path
		return nil, Problems{*problem}
	}
	if root == nil {
		return nil, Problems{{Path: path, Line: 1, Message: "the file is empty: " + advice}}
	}
	return root, nil
}

func decodeFile(r *report, root *yaml.Node, trim func(top place)) (*File, error) {
	top := place{report: r, node: root, line: root.Line}
	if version := top.at("version"); version.node != nil {
		if n, err := strconv.Atoi(version.node.Value); err == nil && n > Version {
			version.errorf("is %d, but this release reads only version %d: upgrade flyball", n, Version)
			return nil, r.err()
		}
	}
	f := &File{Path: r.path}
	if trim != nil {
		f.hasEdge = top.at("gateway").node != nil || top.at("api").node != nil
		trim(top)
		f.Rules = []Rule{}
	}
	d := decoder{dir: filepath.Dir(r.path)}
	d.value(top, reflect.ValueOf(f).Elem())
	if root.Kind == yaml.MappingNode {
		f.validate(top)
	}
	if err := r.err(); err != nil {
		return nil, err
	}
	return f, nil
}
