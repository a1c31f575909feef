package config

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// These bound one client.
const (
	MaxClientNameBytes = 256
	MaxAttrs           = 64
	MaxAttrBytes       = 1024
)

// A ClientEntry is one client in the clients file, or a lookup's answer.
type ClientEntry struct {
	Name   string               `yaml:"name" required:"true" doc:"Names the client in limits, in the dashboard and to the upstream."`
	Plan   string               `yaml:"plan" doc:"One of the policy's plans. Default: default."`
	Attrs  map[string]string    `yaml:"attrs" doc:"Values for keys such as attr:org."`
	Limits map[string]Allowance `yaml:"limits" doc:"The client's own numbers, by the name of the rule."`
	Keys   []KeyHash            `yaml:"key_sha256" doc:"The SHA-256 of the client's key in hexadecimal, or a list of them."`

	CycleStart CycleStart `yaml:"cycle_start" doc:"A date or an instant from which the client's months and weeks count, such as 2027-01-31."`

	Line int `yaml:"-"`
}

// A KeyHash is the SHA-256 of an API key.
type KeyHash [sha256.Size]byte

// UnmarshalText keeps the text out of its error, since it may be the key itself.
func (h *KeyHash) UnmarshalText(text []byte) error {
	text = bytes.TrimSpace(text)
	if len(text) == hex.EncodedLen(len(h)) {
		if _, err := hex.Decode(h[:], text); err == nil {
			return nil
		}
	}
	return errors.New("needs the 64 hexadecimal digits of the key's SHA-256, not the key: flyball clients add makes both")
}

func (h KeyHash) String() string { return hex.EncodeToString(h[:]) }

// Validate checks an entry built in code. Its error is [Problems].
func (e *ClientEntry) Validate() error {
	r := &report{}
	e.validate(place{report: r})
	return r.err()
}

func (e *ClientEntry) validate(p place) {
	switch {
	case e.Name == "":
		p.at("name").errorf("is missing")
	case !isPlainText(e.Name, MaxClientNameBytes) || e.Name != strings.TrimSpace(e.Name):
		p.at("name").errorf("must be up to %d bytes of text, without control characters or spaces around it", MaxClientNameBytes)
	}
	if !isPlainText(e.Plan, MaxNameBytes) {
		p.at("plan").errorf("must be up to %d bytes of text, without control characters", MaxNameBytes)
	}
	if len(e.Attrs) > MaxAttrs {
		p.at("attrs").errorf("there are over %d", MaxAttrs)
	}
	for name, value := range e.Attrs {
		if name == "" || !isPlainText(name, MaxNameBytes) || !isPlainText(value, MaxAttrBytes) {
			p.at("attrs").errorf("each needs a name of up to %d bytes and a value of up to %d, without control characters",
				MaxNameBytes, MaxAttrBytes)
			break
		}
	}
}

func isPlainText(text string, mostBytes int) bool {
	return len(text) <= mostBytes && utf8.ValidString(text) && !strings.ContainsFunc(text, unicode.IsControl)
}

// ParseClient reads a lookup's answer. Fields that are unknown or null are left out, so that a
// service can answer with a row of its database.
func ParseClient(data []byte) (ClientEntry, error) {
	var object map[string]any
	reader := json.NewDecoder(bytes.NewReader(bytes.TrimPrefix(data, byteOrderMark)))
	reader.UseNumber()
	if err := reader.Decode(&object); err != nil {
		return ClientEntry{}, fmt.Errorf("not a JSON object: %w", err)
	}
	known := map[string]any{}
	for name, value := range object {
		for _, f := range fieldsOf(reflect.TypeFor[ClientEntry]()) {
			if f.name == fieldName(name) {
				known[name] = value
			}
		}
	}
	p := place{report: &report{}, node: nodeOf(known)}
	entry := decodeAs[ClientEntry](&decoder{}, p)
	entry.validate(p)
	return entry, p.report.err()
}

// nodeOf turns decoded JSON into YAML, whose parser refuses some of JSON's escapes.
func nodeOf(value any) *yaml.Node {
	node := &yaml.Node{}
	switch value := value.(type) {
	case map[string]any:
		node.Kind = yaml.MappingNode
		for _, name := range slices.Sorted(maps.Keys(value)) {
			if value[name] != nil {
				node.Content = append(node.Content, nodeOf(name), nodeOf(value[name]))
			}
		}
	case []any:
		node.Kind = yaml.SequenceNode
		for _, inner := range value {
			node.Content = append(node.Content, nodeOf(inner))
		}
	default:
		node.Kind, node.Value = yaml.ScalarNode, fmt.Sprint(value)
	}
	return node
}

// OwnLimits returns those of a client's own numbers that suit the policy, under the rules' own
// spellings, and what is wrong with the rest.
func (f *File) OwnLimits(plan string, limits map[string]Allowance) (suitable map[string]Allowance, faults []error) {
	if len(limits) > 0 {
		suitable = map[string]Allowance{}
	}
	for name, own := range limits {
		r := f.Rule(name)
		if r == nil {
			names := make([]string, len(f.Rules))
			for i := range f.Rules {
				names[i] = f.Rules[i].Name
			}
			faults = append(faults, fmt.Errorf("the policy has no rule %q: %s", name, suggest(name, names...)))
		} else if _, twice := suitable[r.Name]; twice {
			faults = append(faults, fmt.Errorf("rule %q is given twice", r.Name))
		} else if _, _, err := r.NewLimit(plan, own); err != nil {
			faults = append(faults, fmt.Errorf("rule %q: %w", r.Name, err))
		} else {
			suitable[r.Name] = own
		}
	}
	return suitable, faults
}
