package accesslog

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// A Merging is evidence that the addresses which were read are not the clients': most lines have others, which vary more.
type Merging struct {
	Address   string // It is an address that was read, or "" if none was.
	Other     string // It is an address that was not read.
	Field     string // It is where Other stands, if that has a name.
	Forwarded bool   // Other is in X-Forwarded-For.
}

// A survey looks in a sample of lines for addresses besides the one that was read.
type survey struct {
	lines, sampled, withOther int
	read, others              map[string]bool
	example                   Merging
	namedByCDN                int // It counts the lines whose other address is in one of cdnHeaders.
}

// The sample is the first lines, and then lines spread further, in case those are only health checks.
const surveyedFirst, surveyedEvery, surveyedInAll = 200, 97, 1000

// wants reports whether the next readable line belongs to the sample.
func (s *survey) wants() bool {
	return s != nil && s.sampled < surveyedInAll && (s.lines < surveyedFirst || s.lines%surveyedEvery == 0)
}

// add is given each readable line.
func (s *survey) add(p *parser) {
	wanted := s.wants()
	s.lines++
	if !wanted {
		return
	}
	s.sampled++
	other, forwarded, field := p.otherAddress()
	if other == "" {
		return
	}
	if isOneOf(field, cdnHeaders) {
		s.namedByCDN++
	}
	if s.withOther == 0 {
		s.read, s.others = map[string]bool{}, map[string]bool{}
		s.example = Merging{
			Address: strings.Clone(p.values[Address]), Other: strings.Clone(other),
			Field: cmp.Or(strings.Clone(field), p.fieldHolding(other)), Forwarded: forwarded,
		}
	}
	s.withOther++
	s.read[strings.Clone(p.values[Address])], s.others[strings.Clone(other)] = true, true
}

// Merging returns the evidence that many clients would be taken for one, or nil.
func (l *Log) Merging() *Merging {
	s := &l.survey
	// A CDN's own addresses vary too.
	if 2*s.withOther > s.sampled && len(s.others) > len(s.read) || 2*s.namedByCDN > s.sampled {
		return &s.example
	}
	return nil
}

// otherAddress returns an address in the current line that could be the client's, and is not the one that was read.
// If it stands in a field that is meant for the client's, that is returned too.
func (p *parser) otherAddress() (address string, forwarded bool, field string) {
	read, err := netip.ParseAddr(p.values[Address])
	hasAddress := err == nil
	find := func(text string, alsoPrivate bool) string {
		for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return strings.ContainsRune(" \t\"',;|=(){}", r) }) {
			other, err := netip.ParseAddr(withoutPort(word))
			if err != nil || other == read || strings.Contains(p.values[Query], word) {
				continue
			}
			if alsoPrivate || other.IsGlobalUnicast() && !other.IsPrivate() {
				return withoutPort(word)
			}
		}
		return ""
	}
	address = find(p.values[forwardedField], true)
	if address != "" {
		return address, true, ""
	}
	for name, value := range p.fields {
		if !isOneOf(name, cdnHeaders) && !isOneOf(name, proxyFields) {
			continue
		}
		address = find(value, false)
		if address != "" {
			return address, false, name
		}
	}
	// Beside a public address, another is likely an upstream's, as is a private one beside any.
	if hasAddress && !read.IsPrivate() && !read.IsLoopback() {
		return "", false, ""
	}
	if p.names != nil {
		return find(strings.Join(p.cells, " "), !hasAddress), false, ""
	}
	return find(p.line, !hasAddress), false, ""
}

// These are the folded names under which CDNs, and other proxies, tell the client's address.
var (
	cdnHeaders  = []string{"cfconnectingip", "trueclientip", "fastlyclientip"}
	proxyFields = []string{"xrealip", "proxyprotocoladdr"}
)

// isOneOf allows for what a log puts around a header's name, as in http_NAME or cs(NAME).
func isOneOf(field string, names []string) bool {
	folded := fold(field)
	return slices.ContainsFunc(names, func(name string) bool { return strings.Contains(folded, name) })
}

// fields yields the name and the text of each of the current line's fields or columns.
func (p *parser) fields(yield func(name, value string) bool) {
	if strings.HasPrefix(p.line, "{") {
		walkFields(gjson.Parse(p.line), "", yield)
		return
	}
	for i, name := range p.names {
		if i >= len(p.cells) || !yield(name, p.cells[i]) {
			return
		}
	}
}

// deepestField keeps the time that a line takes in step with its length.
const deepestField = 8

func walkFields(object gjson.Result, prefix string, yield func(name, value string) bool) bool {
	more := true
	object.ForEach(func(key, value gjson.Result) bool {
		if value.IsObject() && strings.Count(prefix, ".") < deepestField {
			more = walkFields(value, prefix+key.Str+".", yield)
		} else {
			more = yield(prefix+key.Str, value.Raw)
		}
		return more
	})
	return more
}

// fieldHolding returns the name of the current line's field or column that holds text, or "".
func (p *parser) fieldHolding(text string) string {
	for name, value := range p.fields {
		if strings.Contains(value, text) {
			return strings.Clone(name)
		}
	}
	return ""
}
