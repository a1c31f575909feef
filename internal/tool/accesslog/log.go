package accesslog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
)

// MaxLine is the length from which a line is unreadable. Lines are also parsed in chunks of this size.
const MaxLine = 1 << 20

// A Log is the requests of any number of files.
type Log struct {
	Requests    int
	Skipped     Skipped
	First, Last int64 // They are in Unix microseconds.
	Parts       []Part
	SubSecond   bool // Some time has a fraction of a second.
	costCounts
	decisionCounts

	schema  *schema
	survey  survey
	filled  []int  // It counts the requests that have each Field.
	offered []bool // It says for each source whether some file had it.
}

// Skipped counts the unreadable lines, and lists the first few.
type Skipped struct {
	Count int
	First []Unreadable
}

// An Unreadable is a line that was skipped. Its text is not kept, because it may hold a secret.
type Unreadable struct {
	File   string `json:"file"`
	Line   int    `json:"line"`
	Reason string `json:"reason"`
}

const listedLines = 5

func (s *Skipped) add(line Unreadable) {
	s.Count++
	if len(s.First) < listedLines {
		s.First = append(s.First, line)
	}
}

func (s *Skipped) merge(file string, other Skipped) {
	s.Count += other.Count - len(other.First)
	for _, line := range other.First {
		line.File = file
		s.add(line)
	}
}

// New returns an empty Log.
func New(o Options) (*Log, error) {
	s, err := newSchema(o)
	if err != nil {
		return nil, err
	}
	return &Log{
		Parts: slices.Repeat([]Part{{schema: s}}, s.parts), schema: s,
		filled: make([]int, s.width), offered: make([]bool, len(s.sources)),
	}, nil
}

// Options returns what the log was made with.
func (l *Log) Options() *Options { return &l.schema.Options }

// Has reports whether some request has a field that was kept.
func (l *Log) Has(f Field) bool { return l.filled[f] > 0 }

// OneAddress reports whether all requests have the same address.
func (l *Log) OneAddress() bool {
	first := ""
	for i := range l.Parts {
		for e := range l.Parts[i].All() {
			first = cmp.Or(first, e.Values[Address])
			if e.Values[Address] != first {
				return false
			}
		}
	}
	return true
}

// Source returns the name of the JSON field or CSV column that a field came from, or "". A cost may be a sum.
func (l *Log) Source(f Field) string {
	if f == Name && l.Decisions > 0 {
		return "client"
	}
	var names []string
	for i, s := range l.schema.sources {
		if s.field == f && l.offered[i] && (f == Cost || names == nil) {
			names = append(names, s.name)
		}
	}
	return strings.Join(names, " + ")
}

const expected = `expected one of these, plain or gzip:
  the common or combined format   192.0.2.1 - - [02/Jan/2026:15:04:05 +0000] "GET / HTTP/1.1" 200 12
  JSON, as lines or an array      {"time":"2026-01-02T15:04:05Z","ip":"192.0.2.1"}
  CSV under a header              time,key,cost
  the decision log of flyball
  the log of AWS ALB, CloudFront, IIS, HAProxy, Envoy, Istio, Cloudflare, Kong, Caddy or Traefik
--log-format takes the log_format of your nginx or the LogFormat of your Apache
--time-field, --key-field and --cost-field name other fields or columns`

// Read adds a file, whose format it finds out. A file with no readable request is an error.
func (l *Log) Read(ctx context.Context, name string, file io.Reader) error {
	var skipped Skipped
	before, decisionsBefore := l.Requests, l.Decisions
	parsers := make([]*parser, min(runtime.GOMAXPROCS(0), 8)+1)
	for i := range parsers {
		parsers[i] = newParser(l.schema)
	}
	parsers[0].survey = &l.survey
	err := parse(file, parsers, func(b batch) error {
		skipped.merge(name, b.skipped)
		l.Fractions += b.counts.Fractions
		l.BelowOne += b.counts.BelowOne
		for i, r := range b.runs {
			l.add(&l.Parts[i], r)
		}
		for _, r := range b.folded {
			l.add(&l.Parts[r.part], r.run)
		}
		l.Decisions += b.decisions.Decisions
		l.Mixed += b.decisions.Mixed
		l.Routeless += b.decisions.Routeless
		if progress := l.schema.Progress; progress != nil {
			progress(l.Requests + l.Skipped.Count + skipped.Count)
		}
		return ctx.Err()
	})
	l.Skipped.merge(name, skipped)
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("%s: the compressed file is cut off", name)
	case err != nil:
		return fmt.Errorf("%s: %w", name, err)
	}
	for i, s := range l.schema.sources {
		offered := slices.ContainsFunc(parsers, func(p *parser) bool { return p.offered[i] })
		l.offered[i] = l.offered[i] || offered
		if !offered && i < l.schema.named {
			return fmt.Errorf("%s has no JSON field or CSV column %q; %s", name, s.name, expected)
		}
	}
	switch {
	case l.Requests > before || l.Decisions > decisionsBefore:
		return nil
	case skipped.Count == 0:
		return fmt.Errorf("%s has no requests; %s", name, expected)
	}
	return fmt.Errorf("%s has no readable request (line %d: %s); %s", name, skipped.First[0].Line, skipped.First[0].Reason, expected)
}

func (l *Log) add(part *Part, r *run) {
	if r == nil {
		return
	}
	if l.Requests == 0 || r.first < l.First {
		l.First = r.first
	}
	l.Requests, l.Last, l.SubSecond = l.Requests+r.count, max(l.Last, r.last), l.SubSecond || r.subSecond
	for i, f := range l.schema.Keep {
		l.filled[f] += r.filled[i]
	}
	part.Requests, part.runs = part.Requests+r.count, append(part.runs, r)
}

// parse emits the batches of a file in order.
func parse(file io.Reader, parsers []*parser, emit func(batch) error) error {
	text, start, err := textOf(file)
	if err != nil {
		return err
	}
	if parsers[0].template != nil {
		return parseChunks(text, parsers, emit)
	}
	if spreadJSON.Match(start) {
		return parseChunks(&itemReader{from: text}, parsers, emit)
	}
	if t, found := parsers[0].findTable(string(start)); found {
		return parsers[0].parseTable(t, text, emit)
	}
	return parseChunks(text, parsers, emit)
}

// parseChunks keeps a few parsers busy at once, and collects from them in turn.
func parseChunks(text io.Reader, parsers []*parser, emit func(batch) error) error {
	var pending []chan batch
	collect := func(leave int) (err error) {
		for ; err == nil && len(pending) > leave; pending = pending[1:] {
			err = emit(<-pending[0])
		}
		return err
	}
	lines, fields := newLineReader(text, 1), ""
	for turn := 0; ; turn++ {
		line := lines.line
		chunk, unreadable, err := lines.chunk()
		if errors.Is(err, io.EOF) {
			return collect(0)
		} else if err != nil {
			return err
		}
		p, done := parsers[turn%len(parsers)], make(chan batch, 1)
		if unreadable != nil {
			p.finish(line, unreadable)
		}
		p.parseDirective(fields)
		fields = lastFields(chunk, fields)
		go func() { done <- p.parseLines(chunk, line) }()
		pending = append(pending, done)
		if err := collect(len(parsers) - 1); err != nil {
			return err
		}
	}
}
