package accesslog

import (
	"cmp"
	"errors"
	"net/netip"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/flyball/flyball/internal/observe/decisionlog"
)

// A parser turns the lines of one file into runs.
type parser struct {
	*schema
	times                     timeReader
	values                    []string // They are the current line's, by Field.
	ranks                     []int    // Each is the index of the source of a value from JSON or CSV.
	offered                   []bool   // It says for each source whether some line had it.
	costs                     []string // They are the parts of the current line's cost.
	decimalComma              bool
	durationUnit              float64 // The current line's writer is known to use this unit.
	user, peer                []int   // They are the sources of the user name and the address, in formats without names.
	keepsDuration, keepsMoney bool

	// For the survey, the current line is either names with their cells, or text that was not all understood.
	survey       *survey
	names, cells []string
	line         string

	w3c w3cColumns

	// A folded line of a decision log stands for so many requests, until that time.
	record    decisionlog.Record
	repeats   int
	until     int64
	folded    []foldedRun
	decisions decisionCounts

	json  jsonNode
	nodes int

	builders []builder // There is one for each part.
	skipped  Skipped
	counts   costCounts
	rows     int
}

func newParser(s *schema) *parser {
	return &parser{
		schema: s, times: timeReader{format: s.TimeFormat, zone: s.TimeZone},
		values: make([]string, s.width), ranks: make([]int, s.width), offered: make([]bool, len(s.sources)),
		user: s.sourcesNamed("remote_user"), peer: s.sourcesNamed("remote_addr"),
		keepsDuration: slices.Contains(s.Keep, Duration), keepsMoney: slices.Contains(s.Keep, Amount),
		json:     jsonNode{children: map[string]*jsonNode{}},
		builders: make([]builder, s.parts),
	}
}

// A batch is what came of some neighbouring lines.
type batch struct {
	runs      []*run // There is one for each part, which is nil if the part got no request.
	skipped   Skipped
	counts    costCounts
	folded    []foldedRun
	decisions decisionCounts
}

func (p *parser) flush() batch {
	b := batch{make([]*run, p.parts), p.skipped, p.counts, p.folded, p.decisions}
	for i := range p.builders {
		b.runs[i] = p.builders[i].build()
	}
	p.skipped, p.counts, p.rows = Skipped{}, costCounts{}, 0
	p.folded, p.decisions = nil, decisionCounts{}
	return b
}

// parseLines reads text, whose first line has that number.
func (p *parser) parseLines(text string, number int) batch {
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(strings.TrimPrefix(line, "\ufeff"))
		switch {
		case line == "":
		case line[0] == '#':
			p.parseDirective(line)
		default:
			p.reset()
			p.finish(number, p.parseLine(unwrapContainer(line)))
		}
		number++
	}
	return p.flush()
}

// parseLine tells formats apart line by line, since a server may mix other messages into its log.
func (p *parser) parseLine(line string) error {
	switch {
	case p.template != nil:
		return p.parseTemplate(line)
	case strings.HasPrefix(line, "{"):
		if err := p.parseDecision(line); !errors.Is(err, decisionlog.ErrOtherText) {
			return err
		}
		return p.parseJSON(line)
	case p.w3c.names != nil:
		return p.parseW3C(line)
	case isALB(line):
		return p.parseALB(line)
	}
	err := p.parseCommon(line)
	if !errors.Is(err, errUnknownFormat) {
		return err
	}
	p.reset()
	if strings.HasPrefix(line, "[") && strings.Contains(line, `Z] "`) {
		return p.parseEnvoy(line)
	}
	return p.parseHAProxy(line)
}

func (p *parser) reset() {
	clear(p.values)
	p.repeats = 0
	p.costs, p.durationUnit, p.names, p.line = p.costs[:0], 0, nil, ""
}

// offer gives a value from a JSON field or CSV column. It counts unless a likelier source has given one.
func (p *parser) offer(sources []int, value string) {
	value = strings.TrimSpace(value)
	for _, i := range sources {
		p.offered[i] = true
		switch s := &p.sources[i]; {
		case value == "" || value == "-" || value == "REDACTED" || value == "[REDACTED]":
		case s.field == Cost:
			p.costs = append(p.costs, value)
		case p.values[s.field] == "" || i < p.ranks[s.field]:
			p.values[s.field], p.ranks[s.field] = value, i
		}
	}
}

// finish adds the current line to the run, or counts it as unreadable.
func (p *parser) finish(number int, err error) {
	if errors.Is(err, errLeftOut) {
		return
	}
	var at int64
	if err == nil {
		at, err = p.times.read(p.values[timeField])
	}
	if err == nil && len(p.costs) > 0 {
		err = p.sumCosts()
	}
	if err == nil && p.keepsMoney {
		err = p.convertAmounts()
	}
	if err != nil {
		p.skipped.add(Unreadable{Line: number, Reason: err.Error()})
		return
	}
	p.values[Address] = withoutPort(lastOfList(p.values[Address]))
	p.values[Key], p.values[Name], p.values[Plan] = tidy(p.values[Key]), tidy(p.values[Name]), tidy(p.values[Plan])
	p.splitTarget()
	p.measureToEnd(at)
	if p.survey != nil {
		p.survey.add(p)
	}
	part := 0
	p.rows++
	if p.Group != nil {
		part = partOf(p.Group(p.values))
	}
	if p.repeats > 1 {
		p.addFolded(part, at)
		return
	}
	p.builders[part].add(at, p.Keep, p.values)
}

// partOf hashes a group with FNV-1a. It has no seed, so that each run on a log gives the same report.
func partOf(group string) int {
	hash := uint32(2166136261)
	for i := range len(group) {
		hash = (hash ^ uint32(group[i])) * 16777619
	}
	return int(hash >> 8 % groupedParts)
}

// lastOfList returns the address that the nearest proxy saw, which no client can make up.
func lastOfList(addresses string) string {
	if comma := strings.LastIndexByte(addresses, ','); comma >= 0 {
		return strings.TrimSpace(addresses[comma+1:])
	}
	return addresses
}

// tidy makes names that look the same equal, whatever their spaces, invisible marks and accents are made of.
func tidy(name string) string {
	if !strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' || r >= utf8.RuneSelf }) {
		return name
	}
	isSpace := func(r rune) bool { return r == '\t' || unicode.Is(unicode.Zs, r) }
	return strings.Join(strings.FieldsFunc(norm.NFC.String(invisible.Replace(name)), isSpace), " ")
}

var invisible = strings.NewReplacer("\x00", "", "\u200b", "", "\u200e", "", "\u200f", "", "\u2060", "", "\ufeff", "", "\u00ad", "")

func withoutPort(address string) string {
	if inner, bracketed := strings.CutPrefix(address, "["); bracketed {
		address, _, _ = strings.Cut(inner, "]")
	} else if host, port, _ := strings.Cut(address, ":"); !strings.Contains(port, ":") {
		address = host
	}
	return address
}

// splitTarget takes apart a Path that is a whole URL, or has a query.
func (p *parser) splitTarget() {
	path, query, _ := strings.Cut(p.values[Path], "?")
	if !strings.HasPrefix(path, "/") {
		if _, rest, isURL := strings.Cut(path, "://"); isURL {
			p.values[Host], path, _ = strings.Cut(rest, "/")
			path = "/" + path
		}
	}
	p.values[Path], p.values[Query] = path, cmp.Or(query, strings.TrimPrefix(p.values[Query], "?"))
}

// finishNamed converts what formats with names state in more than one way.
func (p *parser) finishNamed() {
	if p.values[dateField] != "" && isClock(p.values[timeField]) {
		p.values[timeField] = p.values[dateField] + " " + p.values[timeField]
	}
	if !strings.HasPrefix(p.values[Path], "/") {
		if method, target, ok := splitRequest(p.values[Path]); ok {
			p.values[Method], p.values[Path] = method, target
		}
	}
	if key := p.values[Key]; p.values[Address] == "" && strings.ContainsAny(key, ".:") {
		if _, err := netip.ParseAddr(key); err == nil {
			p.values[Address], p.values[Key] = key, ""
		}
	}
	p.values[Method] = strings.ToUpper(p.values[Method])
	p.convertDuration()
}
