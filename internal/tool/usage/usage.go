// Package usage sums decision logs by client, rule and period.
package usage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/flyball/flyball/internal/money"
	"github.com/flyball/flyball/internal/tool/accesslog"
)

// A Span says into what periods the charges are summed.
type Span string

// The spans.
const (
	Quota Span = "quota" // Each quota has its own periods, and any other rule has months.
	Day   Span = "day"
	Month Span = "month"
	Total Span = "total"
)

// Options say what to sum. The zero value sums all lines by client.
type Options struct {
	From, To time.Time // A line counts if From <= its time < To. A zero Time sets no bound.
	By       []string  // Each is client, plan, model or attr:NAME.
	Span     Span
	Zone     *time.Location // Days and months are in this zone.
}

// A Source is a log file.
type Source struct {
	Name string
	Open func() (io.ReadCloser, error)
}

// A Row is what one group was charged under one rule in one period.
type Row struct {
	Names      []string // They are parallel to the report's By.
	Rule       string
	Start, End time.Time // They are zero for the span Total.
	Currency   money.Currency
	Sums
}

// A Report is the sum of some logs.
type Report struct {
	By   []string
	Rows []Row

	Lines      int64 // So many different lines were read.
	Duplicates int64
	Missing    int64 // The ids of the others show that these were written, or lost.
	Skipped    int64
	FirstSkip  accesslog.Unreadable
}

// A task is a chunk of one of the sources.
type task struct {
	accesslog.Chunk
	file *file
}

type file struct {
	name       string
	order      int
	readable   atomic.Int64
	unreadable atomic.Pointer[accesslog.Unreadable] // It is one of the lines that were skipped.
}

// Sum reads the sources as one log.
func Sum(ctx context.Context, sources []Source, o Options) (*Report, error) {
	o.Span, o.Zone = cmp.Or(o.Span, Quota), cmp.Or(o.Zone, time.UTC)
	if len(o.By) == 0 {
		o.By = []string{"client"}
	}
	seen := &seenIDs{pages: map[pageID]*page{}}
	summers := make([]*summer, min(runtime.GOMAXPROCS(0), 8))
	tasks, files := make(chan task, len(summers)), make([]file, len(sources))
	group, ctx := errgroup.WithContext(ctx)
	for i := range summers {
		summers[i] = &summer{Options: &o, marker: marker{seen: seen}, ledger: newLedger()}
		group.Go(func() error { return summers[i].work(tasks) })
	}
	group.Go(func() error {
		defer close(tasks)
		for i, source := range sources {
			files[i].name, files[i].order = source.Name, i
			if err := read(ctx, source, &files[i], tasks); err != nil {
				return err
			}
		}
		return nil
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}
	for i := range files {
		if line := files[i].unreadable.Load(); line != nil && files[i].readable.Load() == 0 {
			return nil, fmt.Errorf("%s is not a decision log as flyball wrote it (line %d: %s)", line.File, line.Line, line.Reason)
		}
	}
	return reportOf(&o, summers, seen)
}

func read(ctx context.Context, source Source, f *file, tasks chan<- task) error {
	content, err := source.Open()
	if err != nil {
		return err
	}
	err = accesslog.EachChunk(content, func(c accesslog.Chunk) error {
		select {
		case tasks <- task{c, f}:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	})
	if err = errors.Join(err, content.Close()); err != nil {
		return fmt.Errorf("%s: %w", source.Name, err)
	}
	return nil
}

func reportOf(o *Options, summers []*summer, seen *seenIDs) (*Report, error) {
	report := &Report{By: o.By, Missing: seen.missing()}
	var firstSkip skip
	for i, s := range summers {
		report.Lines += s.lines
		report.Duplicates += s.duplicates
		report.Skipped += s.skipped
		if s.skipped > 0 && (firstSkip.Line == 0 || s.firstSkip.isBefore(firstSkip)) {
			firstSkip = s.firstSkip
		}
		if i == 0 {
			continue
		}
		if err := summers[0].merge(&s.ledger); err != nil {
			return nil, err
		}
	}
	report.FirstSkip, report.Rows = firstSkip.Unreadable, summers[0].rows()
	return report, nil
}
