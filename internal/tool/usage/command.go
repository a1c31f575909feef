package usage

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"
)

const attrPrefix = "attr:"

// A Command is "flyball usage", with its flags as they were typed.
type Command struct {
	Logs, By                   []string
	From, To, Period, TimeZone string
	CSV, JSON                  bool
}

// Options returns what the flags ask for, or what is wrong with them.
func (c *Command) Options() (o Options, err error) {
	o.Span = Span(strings.ToLower(c.Period))
	switch {
	case len(c.Logs) == 0:
		return o, errors.New("name the logs to sum, or - for standard input")
	case c.CSV && c.JSON:
		return o, errors.New("give either --csv or --json")
	case !slices.Contains([]Span{"", Quota, Day, Month, Total}, o.Span):
		return o, fmt.Errorf("--period: %q is not quota, day, month or total", c.Period)
	}
	for _, text := range c.By {
		kind, name, _ := strings.Cut(strings.TrimSpace(text), ":")
		kind = strings.ToLower(kind)
		switch {
		case kind+":" == attrPrefix && name != "":
			o.By = append(o.By, attrPrefix+name)
		case name == "" && slices.Contains([]string{"client", "plan", "model"}, kind):
			o.By = append(o.By, kind)
		default:
			return o, fmt.Errorf("--by: %q is not client, plan, model or attr:NAME", text)
		}
	}
	if o.Zone, err = time.LoadLocation(c.TimeZone); err != nil {
		return o, fmt.Errorf("--time-zone: %w", err)
	}
	if o.From, _, err = parseDate(c.From, o.Zone); err != nil {
		return o, fmt.Errorf("--from: %w", err)
	}
	if _, o.To, err = parseDate(c.To, o.Zone); err != nil {
		return o, fmt.Errorf("--to: %w", err)
	}
	if !o.To.IsZero() && !o.From.Before(o.To) {
		return o, errors.New("--from is not before --to")
	}
	return o, nil
}

// parseDate returns when a month or a day starts and ends. An instant is both.
func parseDate(text string, zone *time.Location) (start, end time.Time, err error) {
	text = strings.TrimSpace(text)
	if text == "" {
		return start, end, nil
	}
	for _, form := range []struct {
		layout       string
		months, days int
	}{{"2006-1", 1, 0}, {"2006-1-2", 0, 1}, {time.RFC3339, 0, 0}, {"2006-01-02T15:04:05", 0, 0}, {"2006-01-02T15:04", 0, 0}} {
		if start, err = time.ParseInLocation(form.layout, strings.Replace(text, " ", "T", 1), zone); err == nil {
			return start, start.AddDate(0, form.months, form.days), nil
		}
	}
	return start, end, fmt.Errorf("%q is not a date: write it like 2028-03-31, 2028-03 or 2028-03-31T12:00:00Z", text)
}

// Run writes the sums to standard output, and any warnings to standard error.
func (c *Command) Run(ctx context.Context) error {
	options, err := c.Options()
	if err != nil {
		return err
	}
	var sources []Source
	for _, path := range c.Logs {
		source := Source{Name: path, Open: func() (io.ReadCloser, error) { return os.Open(path) }}
		if path == "-" {
			source = Source{Name: "standard input", Open: func() (io.ReadCloser, error) { return io.NopCloser(os.Stdin), nil }}
		} else if _, err := os.Stat(path); err != nil { // Reading the others can take long.
			return err
		}
		sources = append(sources, source)
	}
	report, err := Sum(ctx, sources, options)
	if err != nil {
		return err
	}
	for _, warning := range report.Warnings() {
		fmt.Fprintln(os.Stderr, "flyball: warning:", warning)
	}
	write, out := report.WriteTable, bufio.NewWriter(os.Stdout)
	if c.CSV {
		write = report.WriteCSV
	} else if c.JSON {
		write = report.WriteJSON
	}
	if err := write(out); err != nil {
		return err
	}
	return out.Flush()
}
