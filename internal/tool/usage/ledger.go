package usage

import (
	"cmp"
	"encoding/binary"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/flyball/flyball/internal/money"
)

// Sums are what a row adds up.
type Sums struct{ Requests, Refused, Charged int64 }

var errTooLarge = errors.New("a sum is too large to hold: take a shorter period")

func (s *Sums) add(more Sums) error {
	charged := s.Charged + more.Charged
	if (charged > s.Charged) != (more.Charged > 0) {
		return errTooLarge
	}
	*s = Sums{s.Requests + more.Requests, s.Refused + more.Refused, charged}
	return nil
}

// A ledger keeps each group's sums together, so that a line costs one search among the groups, however many charges it has.
type ledger struct {
	groups   map[string]*group
	headings map[headingText]*heading

	key         []byte
	latest      *group
	latestNames []string
}

func newLedger() ledger {
	return ledger{groups: map[string]*group{}, headings: map[headingText]*heading{}}
}

// A heading is what the rows of one rule and period have in common.
type heading struct {
	headingText
	start, end time.Time
	number     int // Headings are numbered in the order in which they come.
}

type headingText struct {
	rule, period string
	currency     money.Currency
}

// A group is a client, or whatever else the report is by.
type group struct {
	names   []string
	entries []entry  // They are in the order of their headings' numbers.
	few     [2]entry // The first entries lie here, which saves a cache miss.
}

type entry struct {
	heading *heading
	Sums
}

func (l *ledger) headingOf(text headingText) (*heading, error) {
	if h := l.headings[text]; h != nil {
		return h, nil
	}
	text.rule, text.period = strings.Clone(text.rule), strings.Clone(text.period)
	h := &heading{headingText: text, number: len(l.headings)}
	if text.period != "" {
		start, end, _ := strings.Cut(text.period, "/")
		if h.start.UnmarshalText([]byte(start)) != nil || h.end.UnmarshalText([]byte(end)) != nil {
			return nil, errors.New("a period is not two times with a slash between them")
		}
	}
	l.headings[text] = h
	return h, nil
}

func (l *ledger) groupOf(names []string) *group {
	if l.latest != nil && slices.Equal(l.latestNames, names) {
		return l.latest
	}
	l.key = l.key[:0]
	for _, name := range names {
		l.key = append(binary.AppendUvarint(l.key, uint64(len(name))), name...)
	}
	g := l.groups[string(l.key)]
	if g == nil {
		g = new(group)
		g.entries = g.few[:0]
		for _, name := range names {
			g.names = append(g.names, strings.Clone(name))
		}
		l.groups[string(l.key)] = g
	}
	l.latest, l.latestNames = g, append(l.latestNames[:0], names...)
	return g
}

// under returns the group's sums under a heading. They are valid until the next call.
func (g *group) under(h *heading) *Sums {
	i, found := slices.BinarySearchFunc(g.entries, h.number, func(e entry, number int) int { return e.heading.number - number })
	if !found {
		g.entries = slices.Insert(g.entries, i, entry{heading: h})
	}
	return &g.entries[i].Sums
}

func (l *ledger) merge(other *ledger) error {
	for _, theirs := range other.groups {
		ours := l.groupOf(theirs.names)
		for _, e := range theirs.entries {
			h, err := l.headingOf(e.heading.headingText)
			if err == nil {
				err = ours.under(h).add(e.Sums)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// rows returns the ledger in the order of names, rules and periods.
func (l *ledger) rows() []Row {
	groups, count := make([]*group, 0, len(l.groups)), 0
	for _, g := range l.groups {
		groups, count = append(groups, g), count+len(g.entries)
	}
	slices.SortFunc(groups, func(a, b *group) int { return slices.Compare(a.names, b.names) })
	rows := slices.Grow([]Row(nil), count)
	for _, g := range groups {
		first := len(rows)
		for _, e := range g.entries {
			h := e.heading
			rows = append(rows, Row{Names: g.names, Rule: h.rule, Start: h.start, End: h.end, Currency: h.currency, Sums: e.Sums})
		}
		slices.SortFunc(rows[first:], func(a, b Row) int {
			return cmp.Or(cmp.Compare(a.Rule, b.Rule), a.Start.Compare(b.Start), a.End.Compare(b.End), cmp.Compare(a.Currency, b.Currency))
		})
	}
	return rows
}
