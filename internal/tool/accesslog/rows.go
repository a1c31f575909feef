package accesslog

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"errors"
	"io"
)

var errLongRow = errors.New("it is longer than 1 MiB, or has a quote that is never closed")

// A rowReader gives encoding/csv one row at a time. Left to itself, that
// would take the whole rest of a file for the cell that a stray quote opens.
type rowReader struct {
	lineReader
	row      bytes.Reader
	buffered *bufio.Reader // It reads row.
	cells    *csv.Reader   // It reads buffered.
}

func (t *table) rows(from io.Reader) *rowReader {
	r := &rowReader{lineReader: newLineReader(from, t.line+1)}
	r.buffered = bufio.NewReader(&r.row)
	r.cells = t.reader(r.buffered)
	return r
}

// next returns the cells of a row, or why its first line is unreadable, in which case
// it passes over only that line. After the last row, err is io.EOF.
func (r *rowReader) next() (cells []string, unreadable, err error) {
	ahead, _ := r.from.Peek(r.from.Buffered())
	size, lines := measureRow(ahead)
	if size == 0 {
		if ahead, err = r.ahead(); err != nil {
			return nil, nil, err
		}
		size, lines = measureRow(ahead)
		if size == 0 && len(ahead) == MaxLine {
			return nil, errLongRow, r.skipLine()
		} else if size == 0 {
			size = len(ahead)
		}
	}
	r.row.Reset(ahead[:size])
	r.buffered.Reset(&r.row)
	cells, err = r.cells.Read() // A blank line gives io.EOF, and no cells.
	if malformed, ok := errors.AsType[*csv.ParseError](err); ok {
		return nil, malformed.Err, r.skipLine()
	}
	r.line += lines
	_, err = r.from.Discard(size)
	return cells, nil, err
}

// measureRow finds the first end of a line outside quotes. Its size is 0 if text has none.
func measureRow(text []byte) (size, lines int) {
	quotes := 0
	for line := range bytes.Lines(text) {
		size, lines, quotes = size+len(line), lines+1, quotes+bytes.Count(line, []byte(`"`))
		if quotes%2 == 0 && line[len(line)-1] == '\n' {
			return size, lines
		}
	}
	return 0, 0
}
