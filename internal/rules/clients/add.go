package clients

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"

	"github.com/rogpeppe/go-internal/lockedfile"
	"github.com/flyball/flyball/internal/rules/config"
	"go.yaml.in/yaml/v3"
)

// FileHeader starts a new clients file, and is a valid one by itself.
const FileHeader = "# flyball clients, format 1. It holds hashes, never keys: add one with flyball clients add NAME.\n"

// NewKey returns an API key of 130 random bits, and its hash.
func NewKey() (key string, hash config.KeyHash) {
	key = "fb_" + strings.ToLower(rand.Text())
	return key, hashOf(key)
}

// Add appends a client with a new key to the file at path, which it creates if need be, and returns
// the key. It changes nothing unless the file is sound with the client in it. Calls from several
// processes take turns.
func Add(path, name, plan string, attrs map[string]string) (key string, err error) {
	key, hash := NewKey()
	entry := config.ClientEntry{Name: name, Plan: plan, Attrs: attrs, Keys: []config.KeyHash{hash}}
	if err := entry.Validate(); err != nil {
		return "", err
	}
	locked, err := lockedfile.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o644)
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, locked.Close()) }()
	before, err := io.ReadAll(locked)
	if err != nil {
		return "", err
	}
	kept := before
	if parts := emptyList.FindSubmatch(before); parts != nil {
		kept = parts[1]
	}
	addition, err := additionTo(kept, entry)
	if err != nil {
		return "", err
	}
	if _, err := readTable(path, io.MultiReader(bytes.NewReader(kept), bytes.NewReader(addition))); err != nil {
		return "", whyNotAdded(path, before, name)
	}
	if _, err := locked.WriteAt(addition, int64(len(kept))); err != nil {
		return "", errors.Join(err, locked.Truncate(int64(len(kept))))
	}
	return key, errors.Join(locked.Truncate(int64(len(kept)+len(addition))), locked.Sync())
}

// emptyList matches comments followed by [], which no item can follow.
var emptyList = regexp.MustCompile(`^(\x{feff}?(?:\s*#.*\n|\s*---\s*\n)*)\s*\[\s*\]\s*$`)

func whyNotAdded(path string, content []byte, name string) error {
	t, err := readTable(path, bytes.NewReader(content))
	if err != nil {
		return fmt.Errorf("nothing was added, since the file has errors:\n%w", err)
	}
	if i, taken := t.byName[digestOfText(name)]; taken {
		return fmt.Errorf("%s:%d already has the client %q: for a second key, run flyball clients key and list its hash there",
			path, t.records[i].line, name)
	}
	return fmt.Errorf(`cannot append to %s: it must be UTF-8, and end in a list whose entries start with "- "`, path)
}

// additionTo writes entry with the indentation and line ends of content.
func additionTo(content []byte, entry config.ClientEntry) ([]byte, error) {
	type item struct {
		Name  string            `yaml:"name"`
		Plan  string            `yaml:"plan,omitempty"`
		Attrs map[string]string `yaml:"attrs,omitempty,flow"`
		Key   string            `yaml:"key_sha256"`
	}
	block, err := yaml.Marshal([]item{{entry.Name, entry.Plan, entry.Attrs, entry.Keys[0].String()}})
	if err != nil {
		return nil, err
	}

	var addition []byte
	if len(content) == 0 {
		addition = []byte(FileHeader)
	} else if !bytes.HasSuffix(content, []byte("\n")) {
		addition = []byte("\n")
	}
	for line := range bytes.Lines(block) {
		addition = append(append(addition, listIndent(content)...), line...)
	}
	if bytes.Contains(content, []byte("\r\n")) {
		addition = bytes.ReplaceAll(addition, []byte("\n"), []byte("\r\n"))
	}
	return addition, nil
}

func listIndent(content []byte) string {
	for line := range bytes.Lines(content) {
		if indent, isItem := config.ItemIndent(line); isItem {
			return strings.Repeat(" ", indent)
		}
	}
	return ""
}
