package traffic

import "time"

// A Span is a stretch of history, which ends now.
type Span int

// The spans. Each has the same number of points.
const (
	FiveMinutes Span = iota
	Hour
	spans
)

const spanPoints = 300

// step returns the seconds that one point covers.
func (s Span) step() int { return [spans]int{1, 12}[s] }

// A Point counts the outcomes in a stretch of time. Refused includes every kind of real refusal.
type Point struct {
	Allowed uint64 `json:"allowed"`
	Refused uint64 `json:"refused"`
	Shadow  uint64 `json:"shadow_refused"`
}

func pointOf(c *counters) Point {
	return Point{
		Allowed: c[Allowed].Load(),
		Refused: c[Refused].Load() + c[Banned].Load() + c[Unavailable].Load() + c[Blocked].Load() + c[Shed].Load(),
		Shadow:  c[ShadowRefused].Load(),
	}
}

func (p *Point) add(q Point) {
	p.Allowed, p.Refused, p.Shadow = p.Allowed+q.Allowed, p.Refused+q.Refused, p.Shadow+q.Shadow
}

// A history turns running totals into a ring of points for each span.
type history struct {
	last  Point
	rings *[spans][spanPoints + 1]Point // nil until there is traffic; one point of each is still filling
}

func (h *history) record(tick int, total Point) {
	grown := Point{total.Allowed - h.last.Allowed, total.Refused - h.last.Refused, total.Shadow - h.last.Shadow}
	if h.last = total; h.rings == nil {
		if grown == (Point{}) {
			return
		}
		h.rings = new([spans][spanPoints + 1]Point)
	}
	for span := range spans {
		point := &h.rings[span][tick/span.step()%(spanPoints+1)]
		if tick%span.step() == 0 {
			*point = Point{}
		}
		point.add(grown)
	}
}

// points returns up to n of the latest complete points, oldest first.
func (h *history) points(span Span, ticks, n int) []Point {
	complete := ticks / span.step()
	points := make([]Point, min(n, complete))
	if h.rings != nil {
		for i := range points {
			points[i] = h.rings[span][(complete-len(points)+i)%(spanPoints+1)]
		}
	}
	return points
}

func (h *history) lastMinute(ticks int) (sum Point) {
	if h.rings != nil {
		for tick := max(ticks-60, 0); tick < ticks; tick++ {
			sum.add(h.rings[FiveMinutes][tick%(spanPoints+1)])
		}
	}
	return sum
}

// A Series is a history, in columns. It is shorter than its span while the instance is young.
type Series struct {
	End     int64    `json:"end"`  // of the last point, in Unix seconds
	Step    int      `json:"step"` // seconds in a point
	Allowed []uint64 `json:"allowed"`
	Refused []uint64 `json:"refused"`
	Shadow  []uint64 `json:"shadow_refused"`
}

// Series returns the history of one rule, or for "" that of all requests.
func (r *Recorder) Series(rule string, span Span) Series {
	r.mu.Lock()
	defer r.mu.Unlock()
	h := &r.history
	if t := r.rules.Load().byName[rule]; t != nil {
		h = t.history
	} else if rule != "" {
		h = new(history)
	}
	points := h.points(span, r.ticks, spanPoints)
	s := Series{
		End:     r.ticked.Add(-time.Duration(r.ticks%span.step()) * time.Second).Unix(),
		Step:    span.step(),
		Allowed: make([]uint64, len(points)), Refused: make([]uint64, len(points)), Shadow: make([]uint64, len(points)),
	}
	for i, p := range points {
		s.Allowed[i], s.Refused[i], s.Shadow[i] = p.Allowed, p.Refused, p.Shadow
	}
	return s
}

// An Activity is what one rule did in the last minute.
type Activity struct {
	Rule   string `json:"rule"`
	Shadow bool   `json:"shadow"`
	Point
}

// LastMinute returns the counts of all requests, and of each rule in the policy's order.
func (r *Recorder) LastMinute() (all Point, rules []Activity) {
	r.mu.Lock()
	defer r.mu.Unlock()
	ordered := r.rules.Load().ordered
	rules = make([]Activity, len(ordered))
	for i, t := range ordered {
		rules[i] = Activity{t.Name, t.Shadow, t.history.lastMinute(r.ticks)}
	}
	return r.history.lastMinute(r.ticks), rules
}
