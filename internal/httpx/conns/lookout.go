package conns

import (
	"os"
	"sync/atomic"
	"time"
)

// lookoutDelay is how late a hang-up may be noticed.
const lookoutDelay = 5 * time.Millisecond

// A lookout delays the read of one byte by which net/http watches for a hang-up during each HTTP/1 request.
// Refusals and quick answers are over by then, and so are spared a system call and its interruption.
type lookout struct {
	enabled atomic.Bool
	waiting atomic.Bool
	nudged  chan struct{}
	timer   *time.Timer
	due     atomic.Bool
}

// nudge makes a wait look again at its deadline.
func (l *lookout) nudge() {
	if !l.waiting.Load() {
		return
	}
	select {
	case l.nudged <- struct{}{}:
	default:
	}
}

// wait returns nil when it is time to read, or else the error of a read that was interrupted.
func (l *lookout) wait(deadline *lazyDeadline) error {
	l.waiting.Store(true)
	defer l.waiting.Store(false)
	for started := false; ; started = true {
		switch until := deadline.get(); {
		case !until.IsZero() && time.Until(until) <= 0:
			return os.ErrDeadlineExceeded
		case !until.IsZero() || started && l.due.Load():
			return nil
		case !started:
			l.start()
		}
		<-l.nudged
	}
}

// start leaves the timer running afterwards, since moving a timer is cheaper than stopping and starting it.
func (l *lookout) start() {
	l.due.Store(false)
	if l.timer != nil {
		l.timer.Reset(lookoutDelay)
		return
	}
	l.timer = time.AfterFunc(lookoutDelay, func() {
		l.due.Store(true)
		l.nudge()
	})
}
