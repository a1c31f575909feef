package shed

import (
	"math"
	"time"
)

const (
	// bearableStall is how long a try at more slots may keep the higher plans waiting, if the upstream turns out to be full.
	bearableStall = 400 * time.Millisecond

	// A request that ends sooner than this is quick. A queue of them does not last, so each earns its lane another slot.
	quick = 250 * time.Millisecond

	// A lane is careful until it has this many slots, or its requests are this old. Otherwise
	// long polls would wait for good on an upstream that has room for them all.
	manySlots   = 128
	longestCare = 10 * time.Second

	flowLength  = 16
	laneTick    = 50 * time.Millisecond
	shortestCap = 2 * time.Second
	longestCap  = 2 * time.Minute
	capPerStall = 30 // A cap lasts this many times the stall that led to it, so stalls take about 3% of the time.
)

// A lane bounds how many requests one plan has in flight while higher plans are in use. It acts on their number and
// age, because by the time that the first of a flood of slow requests ends, the upstream has minutes of work queued.
//
// Its limit rises while scouts get through, so an upstream that is merely slow soon takes all. When they stall, it falls.
type lane struct {
	rank   int
	scouts scouts
	own    scouts // Its requests as scouts, for a lower lane that is yet to be made.
	queue  *queue
	timer  *time.Timer // It is set while requests wait.

	held      map[*Permit]struct{}
	ended     int
	prompt    int // So many in a row took no longer than a scout may.
	lastEnded time.Time
	lately    [4]sample     // These are the latest to end.
	relieved  bool          // The Shedder limits all plans together.
	long      time.Duration // How long its requests take if they are not quick; 0 until one has ended.

	proven int // So many were in flight for the whole of a prompt scout's life.
	safe   int // So many were in flight when the latest prompt scout was sent.
	reach  int // So many are taken to be harmless.

	peak            int // The most in flight since renewed.
	renewed, ticked time.Time
	lastFull        time.Time
	cleared         time.Time // when a stall last proved not to be its doing
	stall           *stall
	cappedUntil     time.Time // It does not try for more slots until then.
	refusesUntil    time.Time // It is known to overload the upstream, so its requests do not wait long.
}

func newLane(rank int, now time.Time) *lane {
	l := &lane{rank: rank, queue: newQueue(now, time.Millisecond), held: map[*Permit]struct{}{}}
	l.queue.firstShare = maxLimit
	return l
}

func (l *lane) isOn(now time.Time) bool {
	return l.scouts.areTelling(now) && (!l.relieved || now.Before(l.refusesUntil))
}

// limit returns how many requests may be in flight now.
func (l *lane) limit(now time.Time) int {
	switch {
	case !l.isOn(now):
		return math.MaxInt
	case l.stall != nil || now.Before(l.cappedUntil):
		return l.reach
	case l.reach >= manySlots && now.Before(l.refusesUntil):
		return l.reach + l.reach/32
	case l.reach >= manySlots:
		return l.reach + l.reach/8
	}
	ending, oldest := l.ages(now)
	if now.Before(l.refusesUntil) {
		return l.reach + min(ending, 1)
	}
	// The first few start apart, so that they also end apart, and the last can cover a try for more.
	first := fewInFlight - 1 + min(int(2*oldest/bearableStall), 2)
	return max(l.reach+min((ending+1)/2, l.reach/4+1), first)
}

// ages counts the requests that should end soon. Half as many more can be risked: at worst they take half of
// those slots, and leave the rest to the higher plans.
func (l *lane) ages(now time.Time) (ending int, oldest time.Duration) {
	for p := range l.held {
		age := now.Sub(p.entered)
		oldest = max(oldest, age)
		if age >= longestCare || l.long > 0 && age >= l.long-bearableStall && age <= 2*l.long {
			ending++
		}
	}
	return ending, oldest
}

func (l *lane) hasRoom(now time.Time) bool {
	if len(l.held) < l.reach || len(l.held) < l.limit(now) {
		return true
	}
	l.lastFull = now
	return false
}

// isInCharge reports whether any queue at the upstream is taken to be this lane's doing, and its to end.
func (l *lane) isInCharge(now time.Time) bool {
	isSuspect := now.Sub(l.lastFull) < time.Second && now.Sub(l.cleared) > scoutMemory
	return isSuspect && l.isOn(now) && !l.isFlowing(now)
}

func (l *lane) hold(p *Permit, now time.Time) {
	p.lane, p.entered = l, now
	l.held[p] = struct{}{}
	l.peak = max(l.peak, len(l.held))
}

func (l *lane) release(p *Permit, result outcome, now time.Time) {
	wasFull := len(l.held) >= l.reach
	delete(l.held, p)
	l.ended++
	took := now.Sub(p.entered)
	l.prompt = streak(l.prompt, wasFull && took <= l.scouts.due()+max(l.scouts.latest-l.scouts.usual, 0))
	l.lastEnded = now
	l.lately[l.ended%len(l.lately)] = sample{took, p.crowd, result}
	switch {
	case took >= quick:
		l.long = max(took, l.long+(took-l.long)/8)
	case result != served || !wasFull || l.outrunsScouts(now):
	case l.isFlowing(now):
		l.reach += fewInFlight
	case l.mayPresume(now):
		l.reach++
	}
}

// outrunsScouts reports whether quick requests have earned enough slots until the next scout gets through. A backlog of
// them ends all at once. Where the plan has slow requests too, those would take every slot that it earned, and keep them.
func (l *lane) outrunsScouts(now time.Time) bool {
	mayStep := l.reach < max(l.safe, l.proven)+max(fewInFlight, l.safe/4) && !now.Before(l.cappedUntil)
	if mayStep || l.reach >= manySlots {
		return false
	}
	_, oldest := l.ages(now)
	return oldest >= quick
}

// isFlowing reports whether the lane's requests are as prompt as the scouts. A flood of
// those shows at once in how requests end, and one limit on all plans then serves better.
func (l *lane) isFlowing(now time.Time) bool {
	return l.stall == nil && l.prompt >= flowLength && now.Sub(l.lastEnded) < 2*l.scouts.due()
}

// mayPresume reports whether the lane may grow without word from a scout.
func (l *lane) mayPresume(now time.Time) bool {
	isQuiet := !l.scouts.areOverdue(1, now) || now.Sub(l.scouts.lastSent) > time.Second
	return isQuiet && l.stall == nil && !now.Before(l.cappedUntil)
}

// review brings the lane up to the present. Nothing needs to have ended for that.
func (l *lane) review(now time.Time) {
	switch {
	case !l.isOn(now):
		l.stall, l.reach, l.safe = nil, max(len(l.held), l.proven), len(l.held)
	case l.stall == nil && !l.isFlowing(now) && l.scouts.areOverdue(stallLength, now):
		since := l.scouts.out[0].sent
		pressing := since.Sub(l.lastFull) < time.Second || l.scouts.out[stallLength-1].held > l.proven
		l.stall = &stall{since: since, flooded: l.scouts.out[0].waiting > 0, reach: l.reach, pressing: pressing && len(l.held) > 1}
		l.cut(min(l.safe, l.reach)*9/10, now)
	case now.Sub(l.ticked) >= laneTick && l.scouts.areFew(now) && l.mayPresume(now):
		l.ticked, l.reach = now, max(l.reach, len(l.held))
	}
	if l.stall == nil && now.Sub(l.renewed) >= time.Second { // What was only presumed lapses if it is not used.
		l.reach = min(l.reach, max(l.peak, l.proven, 1))
		l.renewed, l.peak = now, len(l.held)
	}
}

func (l *lane) cut(reach int, now time.Time) {
	l.reach, l.stall.cut = max(reach, 1), now
	l.stall.cuts++
}

// hear takes the end of a scout, and reports whether the upstream has proved to be merely slower.
func (l *lane) hear(sent time.Time, result outcome, now time.Time) bool {
	latency, n := now.Sub(sent), l.scouts.find(sent)
	isPrompt := latency <= l.scouts.due() || !l.scouts.areTelling(now)
	l.scouts.latest = latency
	switch {
	case l.stall != nil || result != served:
	case l.isInCharge(now): // The habit must not follow a queue that the lane is building.
		l.scouts.learn(latency, 512)
	default:
		l.scouts.learn(latency, scoutHabit)
	}
	if n == 0 { // A later one has told more.
		return false
	}
	scout := l.scouts.out[n-1]
	switch {
	case isPrompt && result != abandoned:
		l.scouts.out = l.scouts.out[n:]
		l.endStall(now)
		if result == served {
			l.safe, l.proven = min(scout.held, len(l.held)), max(l.proven, scout.held-(l.ended-scout.ended))
			if !now.Before(l.cappedUntil) {
				l.reach = max(l.reach, l.proven)
			}
		}
	case isPrompt || l.stall == nil:
	case !l.stall.flooded && l.stall.hasSettled(latency, now):
		l.clear(latency, now)
		return true
	case sent.Before(l.stall.cut) || scout.held > l.reach:
	case l.stall.isDraining(latency):
	case l.stall.cuts < 3: // It was late although the cut had taken effect.
		l.stall.atCut = latency
		l.cut(l.reach*2/3, now)
	default:
		l.clear(latency, now)
	}
	return false
}

// clear ends a stall that is not the lane's doing: the higher plans have become slower.
func (l *lane) clear(latency time.Duration, now time.Time) {
	l.scouts.usual, l.scouts.out = latency, nil
	l.reach, l.stall, l.cleared = l.stall.reach, nil, now
}

func (l *lane) endStall(now time.Time) {
	switch {
	case l.stall == nil:
	case l.stall.pressing && l.lastEnded.After(l.stall.since): // Otherwise it passed without the lane giving way.
		l.proven = min(l.proven, l.reach)
		l.cappedUntil = now.Add(min(max(capPerStall*now.Sub(l.stall.since), shortestCap), longestCap))
		l.refusesUntil = l.cappedUntil.Add(recoveryTime + 2*l.long)
	default:
		l.reach = l.stall.reach
	}
	l.stall = nil
}
