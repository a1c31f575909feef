package accesslog

import (
	"errors"
	"fmt"
	"hash/maphash"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// layouts are the forms of a time that cannot be mistaken. Go reads a fraction after any seconds.
var layouts = func() (all []string) {
	for _, clock := range []string{
		"2/Jan/2006:15:04:05", "2006-01-02T15:04:05", "2006-1-2 15:04:05", "2006/1/2 15:04:05", "2.1.2006 15:04:05",
		"Mon, 2 Jan 2006 15:04:05", "2 Jan 2006 15:04:05", "2-Jan-2006 15:04:05", "Jan 2, 2006 15:04:05", "20060102T150405",
	} {
		for _, zone := range []string{" Z0700", "Z07:00", "", "Z0700", " Z07:00", "Z07", " Z0700 MST"} {
			all = append(all, clock+zone)
		}
	}
	return all
}()

// Times outside 1973 to 2200 are taken for numbers of some other kind.
const earliestSecond, latestSecond = 1e8, 7258118400

// isClock reports whether text is a time of day without a date.
func isClock(text string) bool { return len(text) > 2 && (text[1] == ':' || text[2] == ':') }

var seed = maphash.MakeSeed()

// A timeReader turns text into Unix microseconds.
type timeReader struct {
	format string
	zone   *time.Location

	layout string       // This layout worked last.
	recent [16]struct { // These are indexed by hash, since neighbouring lines share a few whole seconds.
		text string
		at   int64
	}
}

func (r *timeReader) read(text string) (int64, error) {
	if text == "" {
		return 0, errors.New("it has no time")
	}
	recent := &r.recent[maphash.String(seed, text)%uint64(len(r.recent))]
	if text == recent.text {
		return recent.at, nil
	}
	at, ok := r.parse(text)
	if !ok || at < 0 || at > latestSecond*1e6 {
		return 0, unreadableTime(text)
	}
	recent.text, recent.at = text, at
	return at, nil
}

func (r *timeReader) parse(text string) (int64, bool) {
	switch {
	case r.format == "seconds":
		return scaled(text, 1e6)
	case r.format != "":
		return parseLayout(r.format, text, r.zone)
	case !strings.ContainsAny(text, ":T"):
		return parseUnix(text)
	}
	zone := r.zone
	if strings.HasSuffix(text, " UTC") || strings.HasSuffix(text, " GMT") {
		text, zone = text[:len(text)-len(" UTC")], time.UTC
	}
	if at, ok := parseLayout(r.layout, text, zone); ok {
		return at, true
	}
	for _, layout := range layouts {
		if at, ok := parseLayout(layout, text, zone); ok {
			r.layout = layout
			return at, true
		}
	}
	return 0, false
}

func parseLayout(layout, text string, zone *time.Location) (int64, bool) {
	t, err := time.ParseInLocation(layout, text, zone)
	return t.Add(time.Microsecond / 2).UnixMicro(), err == nil
}

// parseUnix tells seconds, milliseconds, microseconds and nanoseconds apart by their size.
func parseUnix(text string) (int64, bool) {
	n, err := strconv.ParseFloat(strings.Replace(text, ",", ".", 1), 64)
	for micros := 1e6; err == nil && micros > 1e-4; micros /= 1000 {
		if seconds := n * micros / 1e6; seconds >= earliestSecond && seconds <= latestSecond {
			return int64(math.Round(n * micros)), true
		}
	}
	return 0, false
}

// scaled reads a number that is not negative, and rounds its product with scale.
func scaled(text string, scale float64) (int64, bool) {
	n, err := strconv.ParseFloat(strings.Replace(text, ",", ".", 1), 64)
	return int64(math.Round(n * scale)), err == nil && n >= 0 && n*scale < math.MaxInt64
}

var (
	slashDate = regexp.MustCompile(`^\d\d?[/-]\d\d?[/-]\d\d(\d\d)?\b[ \d:.,APM]{0,20}$`)
	dateLike  = regexp.MustCompile(`^\d{1,6}([-/.:, ][-/.:,+ \d]*([A-Z][A-Za-z]{0,3}[-/.:,+ \d]*){0,2})?$`)
)

// unreadableTime quotes only what looks like a time: in a row out of line it could be a secret.
func unreadableTime(text string) error {
	switch {
	case slashDate.MatchString(text):
		return fmt.Errorf("in %q either the day or the month could come first; say which, "+
			"as in --time-format '1/2/2006 15:04:05' for the month", text)
	case len(text) <= 40 && dateLike.MatchString(text):
		return fmt.Errorf("%q is not a date with a time to the second; see --time-format", text)
	}
	return errors.New("its time is not readable; see --time-format")
}
