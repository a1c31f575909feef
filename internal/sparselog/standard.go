package sparselog

import (
	"log"
	"log/slog"
	"strings"
)

// ForNetHTTP returns a logger for the ErrorLog fields of net/http.
func (l *Log) ForNetHTTP() *log.Logger { return log.New(netHTTPLines{l}, "", 0) }

// ThinStandardLog sends package log's output sparsely to logger. http.Transport writes there
// for each response that has bytes to spare, which a client can ask a faulty upstream for at will.
func ThinStandardLog(logger *slog.Logger) {
	log.SetFlags(0)
	log.SetOutput(netHTTPLines{New(logger)})
}

type netHTTPLines struct{ log *Log }

// Write takes one of net/http's messages, whose first words are constant and tell its kind.
func (w netHTTPLines) Write(line []byte) (int, error) {
	// An upstream's stray bytes follow, and could be a secret.
	message, _, _ := strings.Cut(string(line), " starting with ")
	kind := message[:min(len(message), len("http: panic"))]
	w.log.WarnOf(kind, "connection failed", "error", strings.TrimSpace(message))
	return len(line), nil
}
