package answer

import (
	"iter"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/flyball/flyball/internal/core"
)

// A Quota is what somebody's rate limit headers say of one limit.
type Quota struct {
	Remaining int64
	Reset     time.Duration // from now
}

// tighter reports whether q holds a client back more than other does.
func (q Quota) tighter(other Quota) bool {
	return q.Remaining < other.Remaining || q.Remaining == other.Remaining && q.Reset > other.Reset
}

// Read returns the quota in h with the least remaining, in any dialect.
func Read(h http.Header) (least Quota, found bool) {
	for f := range families {
		// Unix seconds are coarser than seconds from now, so they do not win a tie.
		if q, ok := f.read(h); ok && (!found || q.Remaining < least.Remaining) {
			least, found = q, true
		}
	}
	return least, found
}

func (f family) read(h http.Header) (least Quota, found bool) {
	names := fieldNames[f]
	if f == structured {
		return readStructured(h[names[0]], h)
	}
	remaining, found := leadingNumber(h.Get(names[0]))
	return Quota{int64(remaining), readReset(h.Get(names[2]), h)}, found
}

// readStructured reads draft 10's list, `"name";r=1;t=2, ...`, and draft 7's `limit=3, remaining=1, reset=2`.
func readStructured(lines []string, h http.Header) (least Quota, found bool) {
	var all []Quota
	for name, value := range parameters(strings.Join(lines, ",")) {
		n, ok := leadingNumber(value)
		switch {
		case !ok:
		case name == "r" || name == "remaining":
			all = append(all, Quota{Remaining: int64(n)})
		case (name == "t" || name == "reset") && len(all) > 0:
			all[len(all)-1].Reset = readReset(value, h)
		}
	}
	for _, q := range all {
		if !found || q.tighter(least) {
			least, found = q, true
		}
	}
	return least, found
}

func parameters(list string) iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		for part := range strings.FieldsFuncSeq(list, func(c rune) bool { return c == ',' || c == ';' }) {
			if name, value, ok := strings.Cut(strings.TrimSpace(part), "="); ok && !yield(name, value) {
				return
			}
		}
	}
}

// ReadRetryAfter returns the wait that h's Retry-After asks for, in seconds or as a date.
func ReadRetryAfter(h http.Header) (time.Duration, bool) {
	text := h.Get("Retry-After")
	if seconds, ok := leadingNumber(text); ok {
		return duration(seconds), true
	}
	date, err := http.ParseTime(text)
	return max(date.Sub(serverTime(h)), 0), err == nil
}

// readReset tells seconds from now, Unix seconds and Unix milliseconds apart by their size.
func readReset(text string, h http.Header) time.Duration {
	seconds, _ := leadingNumber(text)
	if seconds > 1e11 {
		seconds /= 1000
	}
	if seconds > 5e8 {
		seconds -= float64(serverTime(h).UnixMilli()) / 1000
	}
	return duration(seconds)
}

// serverTime is our own clock, unless the response's Date shows that the server's differs.
func serverTime(h http.Header) time.Time {
	now := time.Now()
	if date, err := http.ParseTime(h.Get("Date")); err == nil && (now.Before(date) || now.Sub(date) > 2*time.Second) {
		return date
	}
	return now
}

func duration(seconds float64) time.Duration {
	return time.Duration(min(max(seconds, 0), core.MaxDrain.Seconds()) * float64(time.Second))
}

// leadingNumber reads the number that starts a value such as "12", "1.5" or "100, 100;w=60".
func leadingNumber(text string) (float64, bool) {
	if end := strings.IndexAny(text, ",;"); end >= 0 {
		text = text[:end]
	}
	n, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil || !(n >= 0 && n <= maxStructuredInteger) {
		return 0, false
	}
	return n, true
}
