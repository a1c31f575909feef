package accesslog

import (
	"io"
	"regexp"
)

// spreadJSON matches the start of a JSON array of objects, or of objects that each take many lines.
// Comments, or the fence of a pasted block, may come first.
var spreadJSON = regexp.MustCompile(`^\s*(?:(?://|#|\x60{3})[^\n]*\n\s*)*(\[\s*\{|\{\s*\n\s*")`)

// An itemReader puts each object of such a file on a line of its own, so that the file
// need not fit in memory, its objects are parsed on every core, and a broken one is skipped.
type itemReader struct {
	from            io.Reader
	depth           int // It counts the open braces.
	quoted, escaped bool
	ended           bool // An object has ended, but its line has not.
	stray           bool // The line has text outside any object, and so stays a line.
}

func (r *itemReader) Read(buffer []byte) (int, error) {
	n, err := r.from.Read(buffer)
	for i, c := range buffer[:n] {
		switch {
		case r.escaped:
			r.escaped = false
		case r.quoted && c == '\n': // The object is cut off.
			r.quoted, r.depth = false, 0
		case r.quoted:
			r.quoted, r.escaped = c != '"', c == '\\'
		case c == '"' && r.depth > 0:
			r.quoted = true
		case c == '{':
			r.depth++
			r.stray = false
		case c == '}' && r.depth > 0:
			r.depth--
			r.ended = r.depth == 0
		case r.ended:
			buffer[i], r.ended = '\n', false
		case c == '\n' && r.depth == 0 && r.stray:
			r.stray = false
		case c == '\n' || r.depth == 0 && (c == '[' || c == ']' || c == ','):
			buffer[i] = ' '
		case r.depth == 0 && c > ' ':
			r.stray = true
		}
	}
	return n, err
}
