package gateway

import (
	"log"
	"log/slog"
	"strings"
	"sync"
	"time"
)

// logInterval is the least time between two lines of one kind.
const logInterval = 10 * time.Second

// A sparseLog is for what a client can make happen at will. Each line says how many like it were left out before.
type sparseLog struct {
	log   *slog.Logger
	mu    sync.Mutex
	kinds map[string]logKind
}

type logKind struct {
	next    time.Time
	omitted int
}

func newSparseLog(log *slog.Logger) *sparseLog {
	return &sparseLog{log: log, kinds: map[string]logKind{}}
}

// warn logs message unless one of its kind is recent. There must be few kinds.
func (l *sparseLog) warn(kind, message string, fields ...any) {
	l.mu.Lock()
	last, now := l.kinds[kind], time.Now()
	if now.Before(last.next) {
		l.kinds[kind] = logKind{last.next, last.omitted + 1}
		l.mu.Unlock()
		return
	}
	l.kinds[kind] = logKind{next: now.Add(logInterval)}
	l.mu.Unlock()
	if last.omitted > 0 {
		fields = append(fields, "omitted", last.omitted)
	}
	l.log.Warn(message, fields...)
}

// forNetHTTP returns a logger for the ErrorLog fields of net/http.
func (l *sparseLog) forNetHTTP() *log.Logger { return log.New(l, "", 0) }

// Write takes one of net/http's messages, whose first words are constant and tell its kind.
func (l *sparseLog) Write(line []byte) (int, error) {
	l.warn(string(line[:min(len(line), len("http: panic"))]), "connection failed", "error", strings.TrimSpace(string(line)))
	return len(line), nil
}
