package accesslog

import (
	"bufio"
	"bytes"
	"errors"
	"io"
)

var errLongLine = errors.New("it is longer than 1 MiB")

// A lineReader counts the lines that it reads, and holds at most MaxLine bytes of them.
type lineReader struct {
	from *bufio.Reader
	line int // It is the number of the next line.
}

func newLineReader(from io.Reader, line int) lineReader {
	return lineReader{bufio.NewReaderSize(from, MaxLine), line}
}

// ahead returns the next MaxLine bytes, or all that are left. If there are none, err is io.EOF.
func (r *lineReader) ahead() ([]byte, error) {
	text, err := r.from.Peek(MaxLine)
	if len(text) > 0 && errors.Is(err, io.EOF) {
		return text, nil
	}
	return text, err
}

// chunk returns some whole lines, or else passes over one line and says why that is unreadable.
func (r *lineReader) chunk() (lines string, unreadable, err error) {
	text, err := r.ahead()
	if err != nil {
		return "", nil, err
	}
	if len(text) == MaxLine {
		text = text[:bytes.LastIndexByte(text, '\n')+1]
	}
	if len(text) == 0 {
		return "", errLongLine, r.skipLine()
	}
	lines = string(text)
	r.line += bytes.Count(text, []byte("\n"))
	_, err = r.from.Discard(len(text))
	return lines, nil, err
}

func (r *lineReader) skipLine() error {
	r.line++
	for {
		if _, err := r.from.ReadSlice('\n'); errors.Is(err, io.EOF) {
			return nil
		} else if !errors.Is(err, bufio.ErrBufferFull) {
			return err
		}
	}
}
