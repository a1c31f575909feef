package core

import (
	"errors"
	"fmt"
	"sort"
	"sync/atomic"
	"time"
)

// A CalendarUnit is the span of a calendar quota.
type CalendarUnit string

// The calendar units. Without a billing cycle, a week starts on Monday.
const (
	Day   CalendarUnit = "day"
	Week  CalendarUnit = "week"
	Month CalendarUnit = "month"
)

// A Calendar cuts time into the days, weeks or months of a zone.
type Calendar struct {
	unit CalendarUnit
	zone *time.Location

	// A window starts on this day of its month or week, so many seconds after midnight by the zone's clocks.
	day     int
	weekday time.Weekday
	second  int

	last atomic.Pointer[[2]int64] // It is the window that was last asked for.
}

func newCalendar(spec *Spec) (*Calendar, error) {
	c := &Calendar{unit: spec.Calendar, zone: spec.Zone, day: 1, weekday: time.Monday}
	if c.zone == nil {
		c.zone = time.UTC
	}
	switch {
	case c.unit != Day && c.unit != Week && c.unit != Month:
		return nil, fmt.Errorf("unknown calendar unit %q: use day, week or month", c.unit)
	case spec.CycleStart.IsZero():
		return c, nil
	case c.unit == Day:
		return nil, errCycleWithoutCalendar
	}
	return c.startingAt(spec.CycleStart.In(c.zone)), nil
}

var errCycleWithoutCalendar = errors.New("a cycle's start applies only to a quota for a week or a month")

// startingAt returns a calendar whose windows start at the day and the time of day that wall shows.
func (c *Calendar) startingAt(wall time.Time) *Calendar {
	hour, minute, second := wall.Clock()
	return &Calendar{unit: c.unit, zone: c.zone, day: wall.Day(), weekday: wall.Weekday(), second: (hour*60+minute)*60 + second}
}

// InCycle returns l with its weeks or months moved to start, and any other limit as it is. With isLocal, start is only a
// date and a time of day, which are read in the limit's zone. The limit that it returns shares l's state.
func InCycle[L ~struct{ def *Def }](l L, start time.Time, isLocal bool) L {
	def := DefOf(l)
	if def == nil || def.Calendar == nil || def.Calendar.unit == Day {
		return l
	}
	moved := *def
	if isLocal {
		moved.Calendar = def.Calendar.startingAt(start)
		start = time.UnixMicro(moved.Calendar.instantOf(start.Date()))
	} else {
		moved.Calendar = def.Calendar.startingAt(start.In(def.Calendar.zone))
	}
	moved.Spec.CycleStart, moved.Cycled = start, true
	return L(Limit{&moved})
}

// Window returns the day, week or month that holds now: start <= now < end.
func (c *Calendar) Window(now int64) (start, end int64) {
	if last := c.last.Load(); last != nil && last[0] <= now && now < last[1] {
		return last[0], last[1]
	}
	local := time.UnixMicro(now).In(c.zone)
	n := 0
	start, end = c.boundary(local, n), c.boundary(local, n+1)
	for start > now { // The cycle's day or hour is yet to come.
		n--
		start, end = c.boundary(local, n), start
	}
	for end <= now { // Clocks went back across the boundary.
		n++
		start, end = end, c.boundary(local, n+1)
	}
	c.last.Store(&[2]int64{start, end})
	return start, end
}

// boundary returns when a window starts, n days, weeks or months after the date of local.
func (c *Calendar) boundary(local time.Time, n int) int64 {
	year, month, day := local.Date()
	switch c.unit {
	case Day:
		day += n
	case Week:
		day += 7*n - int(local.Weekday()-c.weekday+7)%7
	case Month:
		month += time.Month(n)
		lastDay := time.Date(year, month+1, 0, 0, 0, 0, 0, time.UTC).Day()
		day = min(c.day, lastDay)
	}
	return c.instantOf(year, month, day)
}

// instantOf returns the first instant at which the zone's clocks have reached the calendar's time of day on a date.
// It does without time.Date, which guesses where daylight saving skips or repeats that time.
func (c *Calendar) instantOf(year int, month time.Month, day int) int64 {
	const widestOffset = 24 * 60 * 60
	wall := time.Date(year, month, day, 0, 0, c.second, 0, time.UTC).Unix()
	offsetAt := func(second int64) int64 {
		_, offset := time.Unix(second, 0).In(c.zone).Zone()
		return int64(offset)
	}
	from := wall - widestOffset
	second := wall - offsetAt(from)
	if second+offsetAt(second) != wall { // The clocks changed on the way.
		second = from + int64(sort.Search(2*widestOffset, func(i int) bool {
			return from+int64(i)+offsetAt(from+int64(i)) >= wall
		}))
	}
	return time.Unix(second, 0).UnixMicro()
}
