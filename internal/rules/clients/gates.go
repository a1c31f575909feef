package clients

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/flyball/flyball"
)

const (
	// maxWaiting bounds all queues together. A queue grows only while it is shorter than what is left.
	maxWaiting = 12_000

	// After so many misses in a row, a gate that is low on its allowance expects no hit to make room.
	hopelessRun = 8
)

// A gateKind says how many may be inside a gate at once: its width, or the misses that it has left, if those are fewer.
type gateKind struct {
	width  int64
	misses flyball.Limit // It is zero if they are unlimited.
}

// A gateID names one gate of a kind, such as that of one address.
type gateID struct {
	kind *gateKind
	key  string
}

// A gate exists while anyone is inside it.
type gate struct {
	inside int64
	queue  []chan bool // Each is told once whether it got in.

	// Each hit earns a miss that is not charged. So the gate widens for a crowd of real keys, and a
	// few revoked ones among them do not close it.
	earned       int64
	missesInARow int
}

// An outcome is what a visitor to a gate found.
type outcome uint8

const (
	nothing outcome = iota
	hit
	miss
)

// gates bound and share out the work that strangers can cause.
type gates struct {
	limiter *flyball.Limiter
	stats   *Stats

	mu   sync.Mutex
	open map[gateID]*gate
}

func newGates(limiter *flyball.Limiter, stats *Stats) *gates {
	return &gates{limiter: limiter, stats: stats, open: map[gateID]*gate{}}
}

// enter waits for a turn until ctx ends. Unless it returns a doubt, the caller must leave.
func (gs *gates) enter(ctx context.Context, id gateID) Doubt {
	turn, doubt := gs.join(id)
	if turn == nil {
		return doubt
	}
	var admitted bool
	select {
	case admitted = <-turn:
	case <-ctx.Done():
		if gs.abandon(id, turn) {
			return passing(Busy)
		}
		admitted = <-turn
	}
	if !admitted {
		return gs.spent(id)
	}
	return Doubt{}
}

// join returns a channel only if the caller has to wait.
func (gs *gates) join(id gateID) (chan bool, Doubt) {
	gs.mu.Lock()
	defer gs.mu.Unlock()
	g := gs.open[id]
	if g == nil {
		g = &gate{}
	}
	switch width, hopeless := gs.widthOf(id, g); {
	case g.inside < width && len(g.queue) == 0:
		g.inside++
		gs.open[id] = g
		return nil, Doubt{}
	case hopeless:
		return nil, gs.spent(id)
	case int64(len(g.queue)) >= maxWaiting-gs.stats.Waiting.Load():
		return nil, passing(Busy)
	}
	turn := make(chan bool, 1)
	g.queue = append(g.queue, turn)
	gs.stats.Waiting.Add(1)
	return turn, Doubt{}
}

// abandon reports false if the turn has come meanwhile.
func (gs *gates) abandon(id gateID, turn chan bool) bool {
	gs.mu.Lock()
	defer gs.mu.Unlock()
	g := gs.open[id]
	if g == nil {
		return false
	}
	i := slices.Index(g.queue, turn)
	if i < 0 {
		return false
	}
	g.queue = slices.Delete(g.queue, i, i+1)
	gs.stats.Waiting.Add(-1)
	return true
}

func (gs *gates) leave(id gateID, found outcome) {
	gs.mu.Lock()
	defer gs.mu.Unlock()
	g := gs.open[id]
	g.inside--
	switch {
	case found == hit:
		g.earned, g.missesInARow = min(g.earned+1, id.kind.width), 0
	case found == miss && g.earned > 0:
		g.earned--
	case found == miss && id.kind.misses != flyball.Limit{}:
		g.missesInARow++
		// It cannot fail in memory.
		_, _ = gs.limiter.Allow(context.Background(), id.kind.misses.For(id.key).As(flyball.Force))
	}
	width, hopeless := gs.widthOf(id, g)
	for len(g.queue) > 0 && (g.inside < width || hopeless) {
		admitted := g.inside < width
		if admitted {
			g.inside++
		}
		g.queue[0] <- admitted
		g.queue = g.queue[1:]
		gs.stats.Waiting.Add(-1)
	}
	if g.inside == 0 {
		delete(gs.open, id)
	}
}

// widthOf returns how many may be inside g now, and whether it is useless to wait for more room.
func (gs *gates) widthOf(id gateID, g *gate) (width int64, hopeless bool) {
	limit := id.kind.misses
	if limit == (flyball.Limit{}) {
		return id.kind.width, false
	}
	left := gs.peek(limit, id.key).Remaining + g.earned
	return min(left, id.kind.width), left == 0 || g.missesInARow >= hopelessRun && left < limit.Capacity()/4
}

func (gs *gates) spent(id gateID) Doubt {
	return Doubt{Cause: TooManyMisses, RetryAfter: max(gs.peek(id.kind.misses, id.key).RetryAfter, time.Second)}
}

func (gs *gates) peek(limit flyball.Limit, key string) flyball.Decision {
	decision, _ := gs.limiter.Peek(context.Background(), limit.For(key)) // It cannot fail in memory.
	return decision
}

// visitors returns how many are inside a gate that the caller is in, and whether hits there outnumber misses.
func (gs *gates) visitors(id gateID) (inside int64, proven bool) {
	gs.mu.Lock()
	defer gs.mu.Unlock()
	return gs.open[id].inside, gs.open[id].earned > 0
}
