package usage

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/flyball/flyball/internal/observe"
	"github.com/flyball/flyball/internal/observe/decisionlog"
	"github.com/flyball/flyball/internal/tool/accesslog"
)

// A summer is one goroutine's share of the work.
type summer struct {
	*Options
	marker
	ledger

	lines, duplicates, skipped int64
	firstSkip                  skip

	record decisionlog.Record
	names  []string
	last   struct { // This is the day or month that was asked for last.
		start, end time.Time
		text       string
	}
}

type skip struct {
	accesslog.Unreadable
	order int
}

func (s skip) isBefore(other skip) bool {
	return cmp.Or(cmp.Compare(s.order, other.order), cmp.Compare(s.Line, other.Line)) < 0
}

func (s *summer) work(tasks <-chan task) error {
	for t := range tasks {
		if t.Unreadable != nil {
			s.skip(t.file, t.First, t.Unreadable)
		}
		var readable int64
		for number, line := range t.Lines() {
			err := s.record.Parse(line)
			switch {
			case err == nil:
				readable++
				err = s.addRecord()
			case !errors.Is(err, decisionlog.ErrNewVersion):
				s.skip(t.file, number, err)
				continue
			}
			if err != nil {
				return fmt.Errorf("%s: line %d: %w", t.file.name, number, err)
			}
		}
		t.file.readable.Add(readable)
	}
	return nil
}

func (s *summer) skip(f *file, line int, reason error) {
	unreadable := accesslog.Unreadable{File: f.name, Line: line, Reason: reason.Error()}
	if s.skipped == 0 {
		s.firstSkip = skip{unreadable, f.order}
	}
	s.skipped++
	f.unreadable.CompareAndSwap(nil, &unreadable)
}

func (s *summer) addRecord() error {
	r := &s.record
	if !s.mark(r.Process, r.Serial) {
		s.duplicates++
		return nil
	}
	s.lines++
	if r.Time.Before(s.From) || !s.To.IsZero() && !r.Time.Before(s.To) {
		return nil
	}
	for i := range r.Charges {
		c := &r.Charges[i]
		var requests, refused int64
		switch c.Verdict {
		case "", observe.ShadowRefused.String():
			if r.WasServed() {
				requests = r.Count
			}
		case observe.Refused.String(), observe.Banned.String(), observe.Unavailable.String():
			refused = r.Count
		}
		if requests|refused|c.Charged == 0 {
			continue
		}
		sums, err := s.sumsOf(c)
		if err != nil {
			return err
		}
		if max(c.Charged, -c.Charged) > math.MaxInt64/r.Count {
			return errTooLarge
		}
		if err := sums.add(Sums{requests, refused, c.Charged * r.Count}); err != nil {
			return err
		}
	}
	return nil
}

func (s *summer) sumsOf(c *decisionlog.ChargeRecord) (*Sums, error) {
	s.names = s.names[:0]
	for _, by := range s.By {
		s.names = append(s.names, s.nameOf(c, by))
	}
	heading, err := s.headingOf(headingText{c.Rule, s.periodOf(c), c.Currency})
	if err != nil {
		return nil, err
	}
	return s.groupOf(s.names).under(heading), nil
}

// nameOf lets the key stand for a caller that is no known client.
func (s *summer) nameOf(c *decisionlog.ChargeRecord, by string) (name string) {
	switch by {
	case "client":
		return cmp.Or(c.Client, c.Key)
	case "plan":
		return c.Plan
	case "model":
		return s.record.Model
	}
	c.EachAttr(func(attr, value string) {
		if attr == by[len(attrPrefix):] {
			name = value
		}
	})
	return name
}

func (s *summer) periodOf(c *decisionlog.ChargeRecord) string {
	switch at := s.record.Time; {
	case s.Span == Total:
		return ""
	case s.Span == Quota && c.Period != "":
		return c.Period
	case at.Before(s.last.start) || !at.Before(s.last.end):
		year, month, day := at.In(s.Zone).Date()
		s.last.start, s.last.end = time.Date(year, month, 1, 0, 0, 0, 0, s.Zone), time.Date(year, month+1, 1, 0, 0, 0, 0, s.Zone)
		if s.Span == Day {
			s.last.start = time.Date(year, month, day, 0, 0, 0, 0, s.Zone)
			s.last.end = time.Date(year, month, day+1, 0, 0, 0, 0, s.Zone)
		}
		s.last.text = s.last.start.Format(time.RFC3339) + "/" + s.last.end.Format(time.RFC3339)
	}
	return s.last.text
}
