// Package decisionlog writes one line of JSON for each event, and reads such lines back. docs/reference/billing.md has the format.
package decisionlog

import (
	"crypto/rand"
	"fmt"
	"log/slog"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/flyball/flyball/internal/observe"
	"github.com/flyball/flyball/internal/observe/metrics"
	"github.com/flyball/flyball/internal/sparselog"
	"github.com/flyball/flyball/internal/words"
)

const (
	// maxPending bounds the bytes that wait for the file. The lines of strangers and
	// of refusals may fill only half, so that they cannot push out what is billed.
	maxPending = 32 << 20

	batchSize     = 256 << 10 // So many bytes are written without waiting for the interval.
	flushInterval = 200 * time.Millisecond
	closeTimeout  = 5 * time.Second
)

// A Log takes events without waiting, and writes them from a goroutine of its own.
type Log struct {
	now    func() time.Time
	log    *sparselog.Log
	prefix string // It starts every line, up to the number in its id.

	mu      sync.Mutex
	pending line
	serial  uint64 // A line that is lost uses up its number, so that a reader can tell.
	folds   folds
	next    *Output // The writer is to move on to it.

	written, lost atomic.Uint64
	failing       atomic.Bool
	wake          chan struct{}
	stop, stopped chan struct{}
}

// Start returns a Log that writes to out until [Log.Close]. now gives the time of events that have none.
func Start(out *Output, now func() time.Time, logger *slog.Logger) *Log {
	l := &Log{
		now: now, log: sparselog.New(logger), folds: newFolds(),
		prefix: fmt.Sprintf(`{"v":%d,"id":"%s-`, Version, rand.Text()[:12]),
		wake:   make(chan struct{}, 1), stop: make(chan struct{}), stopped: make(chan struct{}),
	}
	go l.run(out)
	return l
}

var linePool = sync.Pool{New: func() any { return new(line) }}

// Observe is the Log's [observe.Listener].
func (l *Log) Observe(event *observe.Event) {
	at := event.Time
	if at.IsZero() {
		at = l.now()
	}
	scratch := linePool.Get().(*line)
	defer linePool.Put(scratch)
	if !isFoldable(event) {
		*scratch = (*scratch)[:0].timing(at, event.Duration).body(event, whole)
		l.add(*scratch, event.Client != "")
		return
	}
	for kept := whole; ; kept++ {
		*scratch = (*scratch)[:0].body(event, kept)
		counted, isFirst := l.fold(*scratch, event.Client, kept, at)
		if isFirst {
			l.add(append(line(nil).timing(at, 0), *scratch...), false)
		}
		if counted || isFirst {
			return
		}
	}
}

// fold counts a refusal, unless it is the first of its kind and so gets a line, or there is no room for its kind.
func (l *Log) fold(body []byte, client string, kept detail, at time.Time) (counted, isFirst bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	f := l.folds.byBody[string(body)]
	if f == nil {
		f = l.folds.open(body, client, kept)
		if f == nil || kept == whole {
			return false, f != nil
		}
	}
	f.add(at)
	return true, false
}

// writeFolds ends an interval.
func (l *Log) writeFolds() {
	l.mu.Lock()
	ended := l.folds.inOrder
	l.folds = newFolds()
	l.mu.Unlock()
	for _, f := range ended {
		if f.count > 0 {
			l.add(append(line(nil).timing(f.first, 0).instant("until", f.last).number("count", f.count), f.body...), false)
		}
	}
}

// add gives an id to the rest of a line, and queues it.
func (l *Log) add(rest []byte, billable bool) {
	room := maxPending / 2
	if billable {
		room = maxPending
	}
	l.mu.Lock()
	l.serial++
	fits := len(l.pending) < room
	if fits {
		l.pending = strconv.AppendUint(append(l.pending, l.prefix...), l.serial, 10)
		l.pending = append(append(l.pending, '"', ','), rest...)
	}
	full := len(l.pending) >= batchSize
	l.mu.Unlock()
	if !fits {
		l.lost.Add(1)
	}
	if full && !l.failing.Load() {
		l.nudge()
	}
}

func (l *Log) nudge() {
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

// MoveTo closes the Log's output, and sends later lines to out.
func (l *Log) MoveTo(out *Output) {
	l.mu.Lock()
	unused := l.next
	l.next = out
	l.mu.Unlock()
	unused.Close()
	l.nudge()
}

// Close writes all that waits. It gives up on an output that takes nothing for some seconds.
func (l *Log) Close() error {
	close(l.stop)
	select {
	case <-l.stopped:
	case <-time.After(closeTimeout):
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if unwritten := l.serial - l.written.Load() - l.lost.Load(); unwritten > 0 {
		return fmt.Errorf("the decision log lacks %s that could not be written", words.Count(int64(unwritten), "line"))
	}
	return nil
}

var (
	linesWritten = metrics.Describe("log_lines_total", "Lines written to the decision log.")
	linesLost    = metrics.Describe("log_lost_lines_total", "Lines that the decision log had no room for.")
	logFailing   = metrics.Describe("log_failing", "1 while the decision log cannot be written.")
)

// Metrics is the Log's [metrics.Source].
func (l *Log) Metrics(out metrics.Sink) {
	out.Counter(linesWritten, l.written.Load())
	out.Counter(linesLost, l.lost.Load())
	out.Flag(logFailing, l.failing.Load())
}
