package replay

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/flyball/flyball/internal/money"
	"github.com/flyball/flyball/internal/words"
)

// A table is a part of the report, worded once for both the terminal and the page.
type table struct {
	Title   string
	Columns []column
	Rows    [][]string
}

type column struct {
	Name    string
	Numeric bool
}

// newTable takes the names of columns, of which those that hold numbers start with #.
func newTable(title string, names ...string) *table {
	t := &table{Title: title}
	for _, name := range names {
		name, numeric := strings.CutPrefix(name, "#")
		t.Columns = append(t.Columns, column{name, numeric})
	}
	return t
}

func (t *table) add(cells ...string) { t.Rows = append(t.Rows, cells) }

// withoutEmpty drops the columns in which no row has anything.
func (t *table) withoutEmpty() *table {
	kept := &table{Title: t.Title, Rows: make([][]string, len(t.Rows))}
	for i, c := range t.Columns {
		filled := false
		for _, row := range t.Rows {
			filled = filled || row[i] != ""
		}
		if !filled {
			continue
		}
		kept.Columns = append(kept.Columns, c)
		for j, row := range t.Rows {
			kept.Rows[j] = append(kept.Rows[j], row[i])
		}
	}
	return kept
}

func (r *Report) summary() string {
	const listed = 3
	var logs []string
	for _, name := range r.Logs[:min(len(r.Logs), listed)] {
		logs = append(logs, printable(name))
	}
	names := strings.Join(logs, ", ")
	if more := len(r.Logs) - listed; more > 0 {
		names += " and " + words.Count(more, "more file")
	}
	return fmt.Sprintf("%s from %s to %s UTC, in %s", words.Count(r.Requests, "request"), r.From.Format(time.DateTime), r.To.Format(time.DateTime), names)
}

func (r *Report) notComparable() string { return "Cannot be compared: " + r.NotComparable + "." }

// warnings are what the replay had to leave out.
func (r *Report) warnings() (lines []string) {
	if r.Skipped > 0 {
		text := "Skipped " + words.Count(r.Skipped, "unreadable line") + ":"
		for _, line := range r.SkippedLines {
			text += fmt.Sprintf("\n  %s:%d: %s", printable(line.File), line.Line, line.Reason)
		}
		if more := r.Skipped - len(r.SkippedLines); more > 0 {
			text += "\n  and " + words.Number(more) + " more"
		}
		lines = append(lines, text)
	}
	for _, o := range r.NotReplayed {
		lines = append(lines, fmt.Sprintf("Not replayed: %s, because %s.", r.qualified(o.Policy, o.Rule), o.Reason))
	}
	return lines
}

func (r *Report) qualified(policy, rule string) string {
	if len(r.Policies) == 2 {
		return rule + " in " + printable(policy)
	}
	return rule
}

// title names a result among the others.
func (r *Report) title(result *Result) string {
	switch {
	case result.Shadow:
		return r.qualified(result.Policy, result.Rule) + " (shadow)"
	case !r.comparison:
		return r.qualified(result.Policy, result.Rule)
	case result.Rule != r.Results[0].Rule:
		return result.Algorithm + ", per address"
	}
	return result.Algorithm + strings.TrimPrefix(result.Limit, r.Results[0].Limit)
}

// overview returns the tables that cover all rules.
func (r *Report) overview() []*table {
	if r.comparison && len(r.Results) > 0 {
		return []*table{r.algorithmTable()}
	}
	var tables []*table
	if len(r.Results) > 0 {
		tables = append(tables, r.ruleTable())
	}
	if len(r.Policies) > 0 && r.NotComparable == "" {
		title := "In all"
		if len(r.NotReplayed) > 0 {
			title += ", without what was not replayed"
		}
		totals := newTable(title, "Policy", "#Refused", "#Share", "#Clients refused", "#Requests blocked", "#Skipped or exempt")
		for _, p := range r.Policies {
			totals.add(printable(p.Policy), words.Number(p.Refused), percent(p.Refused, r.Requests), words.Number(p.ClientsRefused),
				unlessZero(p.Blocked), unlessZero(p.Unlimited))
		}
		tables = append(tables, totals.withoutEmpty())
	}
	if c := r.Changes; c != nil {
		second := printable(r.Policies[1].Policy)
		tables = append(tables,
			changeTable(fmt.Sprintf("Who gains under %s: %s", second, listedOf(len(c.Gainers), c.Gain)), c.Gainers),
			changeTable(fmt.Sprintf("Who loses under %s: %s", second, listedOf(len(c.Losers), c.Lose)), c.Losers))
	}
	return tables
}

func (r *Report) algorithmTable() *table {
	t := newTable(fmt.Sprintf("%s, for %s", r.Results[0].Limit, words.Count(r.Results[0].Clients, "client")),
		"Algorithm", "#Refused", "#Share", "#Cost refused", "#Cost share", "#Clients refused", "#Worst burst", "#Delayed", "#Mean delay", "#Max delay", "#Keys held", "#State")
	for _, x := range r.Results {
		t.add(r.title(&x), words.Number(x.Refused), percent(x.Refused, x.Requests), x.costRefused(), x.costRefusedShare(),
			words.Number(x.ClientsRefused), readable(x.WorstBurst, x.Currency), words.Number(x.Delayed), seconds(x.MeanDelay), seconds(x.MaxDelay), words.Number(x.State.Keys), size(x.State.Bytes))
	}
	return t.withoutEmpty()
}

func (r *Report) ruleTable() *table {
	t := newTable("By rule", "Rule", "Limit", "Algorithm", "#Requests", "#Refused", "#Share", "#Banned", "#Cost refused", "#Cost share",
		"#Clients refused", "#Worst burst", "#Delayed", "#Max delay")
	results := slices.Clone(r.Results)
	if len(r.Policies) == 2 {
		slices.SortStableFunc(results, func(a, b Result) int { return strings.Compare(a.Rule, b.Rule) })
	}
	for _, x := range results {
		limit := x.Limit
		if strings.Contains(limit, ";") {
			limit = "by plan"
		}
		t.add(r.title(&x), limit, x.Algorithm, words.Number(x.Requests), words.Number(x.Refused), percent(x.Refused, x.Requests), unlessZero(x.Banned), x.costRefused(), x.costRefusedShare(),
			words.Number(x.ClientsRefused)+" of "+words.Number(x.Clients), x.worstBurst(), unlessZero(x.Delayed), seconds(x.MaxDelay))
	}
	return t.withoutEmpty()
}

func (x *Result) costRefused() string {
	if !x.hasCosts() {
		return ""
	}
	return readable(x.CostRefused, x.Currency)
}

func (x *Result) costRefusedShare() string {
	if !x.hasCosts() {
		return ""
	}
	return percent(x.CostRefused, x.Cost)
}

func (x *Result) worstBurst() string {
	if x.WorstBurst == 0 {
		return ""
	}
	return readable(x.WorstBurst, x.Currency)
}

// listedOf counts clients, and says so if a table has only the first of them.
func listedOf(listed, all int) string {
	if listed == all {
		return words.Count(all, "client")
	}
	return words.Count(all, "client") + ", of which the top " + words.Number(listed) + " are listed"
}

func changeTable(title string, changes []Change) *table {
	t := newTable(title, "Client", "#Refused before", "#Refused after")
	for _, c := range changes {
		t.add(c.Client, words.Number(c.Before), words.Number(c.After))
	}
	return t
}

func (r *Report) clientTable(x *Result) *table {
	t := newTable("Refused by "+r.title(x)+": "+listedOf(len(x.MostRefused), x.ClientsRefused),
		"Client", "#Requests", "#Refused", "#Peak", "First refused", "Last refused")
	for _, c := range x.MostRefused {
		t.add(c.Client, words.Number(c.Requests), words.Number(c.Refused), readable(c.Peak, x.Currency), c.FirstRefused.Format(time.DateTime), c.LastRefused.Format(time.DateTime))
	}
	return t
}

const legend = "Within one period of the limit, such as any minute: the worst burst is the most that one client got through, " +
	"and a client's peak is the most that it asked for."

// readable writes units for people: from ten cents up, to the cent.
func readable(units int64, currency money.Currency) string {
	const cent = money.Unit / 100
	if currency != money.None && units >= 10*cent {
		units = sum(units, cent/2) / cent * cent
	}
	return currency.Format(units)
}

func unlessZero[N int | int64](n N) string {
	if n == 0 {
		return ""
	}
	return words.Number(n)
}

func percent[N int | int64](part, whole N) string {
	share := 100 * float64(part) / float64(max(whole, 1))
	if part > 0 && share < 0.01 {
		return "<0.01%"
	}
	return fmt.Sprintf("%.2f%%", share)
}

func seconds(s float64) string {
	d := time.Duration(s * float64(time.Second))
	switch {
	case d == 0:
		return ""
	case d < time.Second:
		return d.Round(100 * time.Microsecond).String()
	}
	return d.Round(100 * time.Millisecond).String()
}

func size(bytes int64) string {
	switch {
	case bytes < 1e3:
		return fmt.Sprintf("%d B", bytes)
	case bytes < 1e6:
		return fmt.Sprintf("%.1f kB", float64(bytes)/1e3)
	}
	return fmt.Sprintf("%.1f MB", float64(bytes)/1e6)
}

const maxLabel = 200

// printable keeps text from a log from steering a terminal or flooding a table.
func printable(text string) string {
	if len(text) > maxLabel {
		text = strings.ToValidUTF8(text[:maxLabel], "") + "..."
	}
	return words.Printable(text)
}
