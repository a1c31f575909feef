package config

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"reflect"
	"runtime"

	"go.yaml.in/yaml/v3"
)

// A long list of clients is parsed in pieces, since YAML's tree takes twenty times the size of its text.
// An alias must be in the same piece as its anchor.
const pieceBytes = 1 << 20

var byteOrderMark = []byte("\ufeff")

// ReadClients reads the clients file at path from r, and passes its sound entries to add in order.
// Its error is r's, or [Problems] that include those that add returns.
func ReadClients(path string, r io.Reader, add func(*ClientEntry) error) error {
	type result struct {
		entries  []ClientEntry
		problems Problems
	}
	all := &report{path: path}
	var pending []chan result
	collect := func(leave int) {
		for ; len(pending) > leave; pending = pending[1:] {
			piece := <-pending[0]
			all.errors = append(all.errors, piece.problems...)
			for i := 0; i < len(piece.entries) && len(all.errors) <= MaxProblems; i++ {
				if err := add(&piece.entries[i]); err != nil {
					all.errors = append(all.errors, Problem{Path: path, Line: piece.entries[i].Line, Message: err.Error()})
				}
			}
		}
	}
	err := splitList(path, r, func(piece []byte, skipped int) bool {
		done := make(chan result, 1)
		go func() {
			entries, problems := parseClients(path, piece, skipped)
			done <- result{entries, problems}
		}()
		pending = append(pending, done)
		collect(min(runtime.GOMAXPROCS(0), 4))
		return len(all.errors) <= MaxProblems
	})
	if collect(0); err != nil {
		return err
	}
	return all.err()
}

// ItemIndent returns the spaces before the dash, if line starts an item of a YAML list.
func ItemIndent(line []byte) (indent int, isItem bool) {
	line = bytes.TrimPrefix(line, byteOrderMark)
	rest := bytes.TrimLeft(line, " ")
	return len(line) - len(rest), len(rest) > 1 && rest[0] == '-' && rest[1] <= ' '
}

// splitList cuts a list between its items, and yields each piece with the number of lines before it.
func splitList(path string, r io.Reader, yield func(piece []byte, skipped int) bool) error {
	lines := bufio.NewReaderSize(r, 64<<10)
	var piece []byte
	skipped, number, listIndent := 0, 0, -1
	for atStart := true; ; {
		line, err := lines.ReadSlice('\n')
		if indent, isItem := ItemIndent(line); isItem && atStart {
			if listIndent < 0 {
				listIndent = indent
			} else if indent == listIndent && len(piece) >= pieceBytes {
				if !yield(piece, skipped) {
					return nil
				}
				piece, skipped = make([]byte, 0, pieceBytes+4096), number
			}
		}
		piece = append(piece, line...)
		if len(piece) > MaxFileBytes {
			message := fmt.Sprintf(`over %d MiB without a new entry: in a long file, start each on its own line with "- "`,
				MaxFileBytes>>20)
			return Problems{{Path: path, Line: skipped + 1, Message: message}}
		}
		atStart = err == nil
		switch {
		case atStart:
			number++
		case errors.Is(err, io.EOF):
			yield(piece, skipped)
			return nil
		case !errors.Is(err, bufio.ErrBufferFull):
			return err
		}
	}
}

func parseClients(path string, piece []byte, skipped int) ([]ClientEntry, Problems) {
	root, problem := parseYAML(piece, skipped)
	switch {
	case problem != nil:
		problem.Path = path
		return nil, Problems{*problem}
	case root == nil:
		return nil, nil
	case root.Kind != yaml.SequenceNode:
		return nil, Problems{{Path: path, Line: root.Line, Message: `the file must be a list of clients, each starting "- name: ..."`}}
	}
	r := &report{path: path}
	entries := make([]ClientEntry, 0, len(root.Content))
	for _, node := range root.Content {
		p, before := place{report: r, node: node, line: node.Line}, len(r.errors)
		r.unread = nil
		entries = append(entries, ClientEntry{Line: node.Line})
		entry := &entries[len(entries)-1]
		(&decoder{}).value(p, reflect.ValueOf(entry).Elem())
		if node.Kind == yaml.MappingNode {
			entry.validate(p)
			if entry.Keys == nil {
				p.at("key_sha256").errorf("is missing: flyball clients add makes a key, and [] says that the client has none")
			}
		}
		if len(r.errors) > before || len(r.errors) > MaxProblems {
			entries = entries[:len(entries)-1]
		}
	}
	return entries, r.errors
}
