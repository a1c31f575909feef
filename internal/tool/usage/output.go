package usage

import (
	"cmp"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/flyball/flyball/internal/words"
)

// WriteTable writes the rows for people.
func (r *Report) WriteTable(w io.Writer) error {
	if len(r.Rows) == 0 {
		_, err := fmt.Fprintf(w, "Nothing was charged or refused in that time, in %s.\n", words.Count(r.Lines, "line"))
		return err
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, strings.ToUpper(strings.Join(r.By, "\t"))+"\tRULE\tPERIOD\tREQUESTS\tREFUSED\tCHARGED")
	for _, row := range r.Rows {
		var cells []string
		for _, name := range row.Names {
			cells = append(cells, cmp.Or(words.Printable(name), "(none)"))
		}
		cells = append(cells, words.Printable(row.Rule), row.describePeriod(),
			words.Number(row.Requests), words.Number(row.Refused), row.Currency.Format(row.Charged))
		_, _ = fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	return table.Flush()
}

// describePeriod names the first day and the last, as a bill does.
func (row *Row) describePeriod() string {
	const toTheMinute = "2006-01-02 15:04"
	if row.End.IsZero() {
		return "all"
	}
	if hour, minute, _ := row.Start.Clock(); hour+minute > 0 {
		return row.Start.Format(toTheMinute) + " to " + row.End.Format(toTheMinute)
	}
	first, last := row.Start.Format(time.DateOnly), row.End.Add(-time.Second).Format(time.DateOnly)
	if first == last {
		return first
	}
	return first + " to " + last
}

func instant(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Format(time.RFC3339)
}

// WriteCSV writes the rows for a spreadsheet.
func (r *Report) WriteCSV(w io.Writer) error {
	table := csv.NewWriter(w) // Its first error stays until the end.
	_ = table.Write(slices.Concat(r.By, []string{"rule", "period_start", "period_end", "requests", "refused", "charged", "currency"}))
	for _, row := range r.Rows {
		var cells []string
		for _, name := range row.Names {
			cells = append(cells, asText(name))
		}
		_ = table.Write(append(cells, asText(row.Rule), instant(row.Start), instant(row.End),
			strconv.FormatInt(row.Requests, 10), strconv.FormatInt(row.Refused, 10),
			row.Currency.Decimal(row.Charged), row.Currency.Code()))
	}
	table.Flush()
	return table.Error()
}

var (
	// formula matches text that a spreadsheet would run, also after any character at which it may split a line.
	formula     = regexp.MustCompile(`(^|[;\t\r\n])([\s"]*[=+\-@'＝＋－＠])`)
	likeANumber = regexp.MustCompile(`(?i)^\s*([$€£(.]?\d[\d.,:/%e+) -]*|true|false)$`)
	safeNumber  = regexp.MustCompile(`^[1-9]\d{0,10}$`)
)

// asText puts an apostrophe before what a spreadsheet would run as a formula, or change as a number or a date.
func asText(name string) string {
	if _, err := netip.ParseAddr(name); err != nil && likeANumber.MatchString(name) && !safeNumber.MatchString(name) {
		return "'" + name
	}
	return formula.ReplaceAllString(name, "$1'$2")
}

type jsonRow struct {
	Client   *string           `json:"client,omitempty"`
	Plan     *string           `json:"plan,omitempty"`
	Model    *string           `json:"model,omitempty"`
	Attrs    map[string]string `json:"attrs,omitempty"`
	Rule     string            `json:"rule"`
	Start    string            `json:"period_start,omitempty"`
	End      string            `json:"period_end,omitempty"`
	Requests int64             `json:"requests"`
	Refused  int64             `json:"refused"`
	Charged  json.Number       `json:"charged"`
	Currency string            `json:"currency,omitempty"`
}

// WriteJSON writes the report for a program.
func (r *Report) WriteJSON(w io.Writer) error {
	rows := make([]jsonRow, len(r.Rows))
	for i, row := range r.Rows {
		rows[i] = jsonRow{
			Rule: row.Rule, Start: instant(row.Start), End: instant(row.End), Requests: row.Requests, Refused: row.Refused,
			Charged: json.Number(row.Currency.Decimal(row.Charged)), Currency: row.Currency.Code(),
		}
		for at, by := range r.By {
			switch name := &row.Names[at]; by {
			case "client":
				rows[i].Client = name
			case "plan":
				rows[i].Plan = name
			case "model":
				rows[i].Model = name
			default:
				if rows[i].Attrs == nil {
					rows[i].Attrs = map[string]string{}
				}
				rows[i].Attrs[by[len(attrPrefix):]] = *name
			}
		}
	}
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(struct {
		Rows       []jsonRow `json:"rows"`
		Lines      int64     `json:"lines"`
		Duplicates int64     `json:"duplicate_lines"`
		Missing    int64     `json:"missing_lines"`
		Skipped    int64     `json:"skipped_lines"`
	}{rows, r.Lines, r.Duplicates, r.Missing, r.Skipped})
}

// Warnings say why the sums may be too low.
func (r *Report) Warnings() (warnings []string) {
	if first := r.FirstSkip; r.Skipped > 0 {
		warnings = append(warnings, fmt.Sprintf("skipped %s, first line %d of %s: %s",
			words.Count(r.Skipped, "line"), first.Line, first.File, first.Reason))
	}
	if r.Missing > 0 {
		warnings = append(warnings, fmt.Sprintf("the ids show a gap of %s: a file was left out, or lines were lost or filtered",
			words.Count(r.Missing, "line")))
	}
	return warnings
}
