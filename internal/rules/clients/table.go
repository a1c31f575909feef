package clients

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/flyball/flyball/internal/rules/config"
)

// These bound the clients file.
const (
	MaxClients   = 5_000_000 // It also bounds their keys.
	maxTextBytes = 1 << 30   // It bounds all names and attrs together.
)

// hashOf does not allocate, whatever the length of text.
func hashOf(text string) (sum config.KeyHash) {
	var block [256]byte
	if len(text) <= len(block) {
		return sha256.Sum256(block[:copy(block[:], text)])
	}
	hash := sha256.New()
	for text != "" {
		n := copy(block[:], text)
		hash.Write(block[:n])
		text = text[n:]
	}
	hash.Sum(sum[:0])
	return sum
}

// A digest is a SHA-256 folded to 128 bits, which halves the size of a map. Two words stay in
// registers, as an array would not.
type digest struct{ first, second uint64 }

func digestOf(hash *config.KeyHash) digest {
	word := binary.NativeEndian
	return digest{word.Uint64(hash[:]) ^ word.Uint64(hash[16:]), word.Uint64(hash[8:]) ^ word.Uint64(hash[24:])}
}

func digestOfText(text string) digest {
	hash := hashOf(text)
	return digestOf(&hash)
}

// A table is a clients file, apart from any policy. Its bulk has no pointers for the collector to follow.
type table struct {
	byKey   keyIndex
	byName  map[digest]uint32
	records []record
	text    string
	terms   []terms
}

type record struct {
	span
	line uint32
}

// A span is a client: its name is text[start:attrs], and its packed attrs are text[attrs:end].
// If its terms are cycled, the start of its cycle follows in cycleBytes more.
type span struct{ start, attrs, end, terms uint32 }

const cycleBytes = 8

// empty reports whether s is nobody: a client has a name.
func (s span) empty() bool { return s.end == 0 }

// terms are a plan and own limits, which many clients share.
type terms struct {
	plan   string
	limits map[string]config.Allowance
	cycled bool
	line   int // It is the line of the first client that has them.
}

// readTable returns the table of the sound entries, even beside an error.
func readTable(path string, r io.Reader) (*table, error) {
	t := &table{byName: map[digest]uint32{}}
	var text strings.Builder
	termsIndex := map[string]uint32{}
	err := config.ReadClients(path, r, func(entry *config.ClientEntry) error {
		if len(t.records) >= MaxClients || t.byKey.count >= MaxClients || text.Len() > maxTextBytes {
			return errors.New("the file has over 5 million clients or keys, or 1 GiB of names and attrs: use a lookup URL")
		}
		rec := record{span{start: uint32(text.Len()), terms: t.termsOf(entry, termsIndex)}, uint32(entry.Line)}
		text.WriteString(entry.Name)
		rec.attrs = uint32(text.Len())
		for name, value := range entry.Attrs {
			text.WriteString(name + "\x00" + value + "\x00")
		}
		rec.end = uint32(text.Len())
		if entry.CycleStart != 0 {
			text.Write(binary.NativeEndian.AppendUint64(nil, uint64(entry.CycleStart)))
		}
		t.records = append(t.records, rec)
		return t.index(entry, uint32(len(t.records)-1))
	})
	t.text = text.String()
	return t, err
}

func (t *table) termsOf(entry *config.ClientEntry, index map[string]uint32) uint32 {
	identity := entry.Plan
	if len(entry.Limits) > 0 {
		limits, _ := json.Marshal(entry.Limits) // Plain numbers always encode.
		identity += "\x00" + string(limits)
	}
	if entry.CycleStart != 0 {
		identity += "\x00cycled"
	}
	i, seen := index[identity]
	if !seen {
		i = uint32(len(t.terms))
		index[identity], t.terms = i, append(t.terms, terms{entry.Plan, entry.Limits, entry.CycleStart != 0, entry.Line})
	}
	return i
}

func (t *table) index(entry *config.ClientEntry, i uint32) error {
	name := digestOfText(entry.Name)
	if first, taken := t.byName[name]; taken {
		return fmt.Errorf("name: %q is already on line %d: for a second key, make its key_sha256 a list", entry.Name, t.records[first].line)
	}
	t.byName[name] = i
	for _, hash := range entry.Keys {
		key := digestOf(&hash)
		if owner := t.byKey.find(key); !owner.empty() {
			byStart := func(r record, start uint32) int { return cmp.Compare(r.start, start) }
			first, _ := slices.BinarySearchFunc(t.records, owner.start, byStart)
			return fmt.Errorf("key_sha256: the client on line %d has the same key: give each its own", t.records[first].line)
		}
		t.byKey.add(key, t.records[i].span)
	}
	return nil
}

// termsUnder returns the table's terms in the policy's spelling, and what the policy cannot honour.
func (t *table) termsUnder(policy *config.File) (bound []terms, problems config.Problems) {
	checked := map[string]bool{}
	for _, written := range t.terms {
		if len(problems) >= config.MaxProblems {
			break
		}
		report := func(field string, err error) {
			problems = append(problems, config.Problem{Path: policy.Clients.File, Line: written.line, Field: field, Message: err.Error()})
		}
		plan, _ := policy.PlanNamed(written.plan)
		if !checked[plan] {
			checked[plan] = true
			if err := policy.CheckPlan(plan); err != nil {
				report("plan", err)
			}
		}
		limits, faults := policy.OwnLimits(plan, written.limits)
		for _, err := range faults {
			report("limits", err)
		}
		bound = append(bound, terms{plan: plan, limits: limits, cycled: written.cycled})
	}
	return bound, problems
}
