package admin

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/flyball/flyball/internal/money"
	"github.com/flyball/flyball/internal/words"
)

// String writes the report for a terminal.
func (r Report) String() string {
	scope := "this instance"
	if r.Fleet {
		scope = "the fleet"
	}
	text := fmt.Sprintf("%s\n%s. Figures of %s.\n%s\n",
		words.Printable(r.Client), words.Printable(r.About), scope, words.Printable(r.Verdict))
	if r.Grant != nil {
		text = words.Printable(r.Grant.String()) + "\n\n" + text
	}
	if len(r.Rules) == 0 {
		return text
	}
	rows := [][]string{{"RULE", "LIMIT", "USED", "REMAINING", "MORE IN", "NOTES"}}
	for _, s := range r.Rules {
		used, remaining, more := "-", "-", "-"
		if !s.Unlimited && !s.Unavailable {
			used, remaining = s.amount(s.Used), s.amount(s.Remaining)+" of "+s.amount(s.Capacity)
		}
		if s.ResetAfter > 0 {
			more = roughly(time.Duration(s.ResetAfter) * time.Second)
		}
		rows = append(rows, []string{s.Rule, s.Limit, used, remaining, more, strings.Join(s.notes(), ", ")})
	}
	return text + "\n" + table(rows)
}

// amount writes one of the standing's numbers, with the sign of any currency.
func (s Standing) amount(n float64) string {
	currency := money.OfCode(s.Currency)
	units, _ := currency.Parse(strconv.FormatFloat(n, 'f', -1, 64))
	return currency.Compact(units)
}

// secondsWorthADate is the shortest wait that is also shown as a date.
const secondsWorthADate = 3600

func (s Standing) notes() (notes []string) {
	note := func(applies bool, text string) {
		if applies {
			notes = append(notes, text)
		}
	}
	note(!s.BannedUntil.IsZero(), "banned for "+roughly(time.Until(s.BannedUntil)))
	note(!s.OverrideUntil.IsZero(), "overridden for "+roughly(time.Until(s.OverrideUntil)))
	note(s.Granted > 0, "topped up by "+s.amount(s.Granted))
	if s.ResetsAt != nil && s.ResetAfter >= secondsWorthADate {
		notes = append(notes, "resets "+s.ResetsAt.Format("2006-01-02 15:04 MST"))
	}
	note(s.SharedBy != "", "shared by "+s.SharedBy)
	note(s.Shadow, "shadow")
	note(s.Degraded && !s.Unavailable, "estimated without the store")
	note(s.Unavailable, "unknown without the store")
	return notes
}

// String writes the bans and overrides for a terminal.
func (l KeyList) String() string {
	doubt := ""
	if l.Degraded {
		doubt = "Redis is out of reach, so this instance cannot tell which bans and overrides are in force now.\n"
	}
	if len(l.InForce) == 0 {
		return cmp.Or(doubt, "No operator's ban or override is in force.\n")
	}
	rows := [][]string{{"CLIENT", "RULE", "LIMIT", "ENDS IN", "ID"}}
	for _, i := range l.InForce {
		rows = append(rows, []string{i.Label, cmp.Or(i.Rule, "all"), cmp.Or(i.Limit, "banned"), roughly(time.Until(i.Until)), i.ID})
	}
	return doubt + table(rows)
}

// String says that the intervention has ended.
func (i Intervention) String() string {
	if i.Limit == "" {
		return "Lifted the ban of " + words.Printable(i.Label) + ".\n"
	}
	return "Lifted the override of " + words.Printable(i.Label) + ".\n"
}

func table(rows [][]string) string {
	var text, trimmed strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 3, ' ', 0)
	for _, row := range rows {
		for _, cell := range row {
			_, _ = fmt.Fprint(w, words.Printable(cell), "\t")
		}
		_, _ = fmt.Fprintln(w)
	}
	_ = w.Flush()
	for line := range strings.Lines(text.String()) {
		trimmed.WriteString(strings.TrimSpace(line) + "\n")
	}
	return trimmed.String()
}

// roughly writes a wait in the one unit that suits it.
// roughly rounds a wait up, as a refusal's message does.
func roughly(d time.Duration) string {
	switch {
	case d < 2*time.Minute:
		return fmt.Sprintf("%.0f s", math.Ceil(max(d, 0).Seconds()))
	case d < 2*time.Hour:
		return fmt.Sprintf("%.0f min", math.Ceil(d.Minutes()))
	case d < 48*time.Hour:
		return fmt.Sprintf("%.0f h", math.Ceil(d.Hours()))
	}
	return fmt.Sprintf("%.0f days", math.Ceil(d.Hours()/24))
}
