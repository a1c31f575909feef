package accesslog

import (
	"bufio"
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// A table is the layout of a CSV file.
type table struct {
	line      int // It is the header's line, which titles may precede.
	end       int // It is the offset of the first row.
	separator rune
	header    []string
}

// maxTitleLines is how far down a header is looked for.
const maxTitleLines = 20

// findTable looks in the start of a file for a header: a row with a column for the time.
func (s *schema) findTable(start string) (t table, found bool) {
	isTime := func(cell string) bool { return s.supplies(s.sourcesNamed(cell), timeField) }
	for line := range strings.Lines(start) {
		t.line++
		isLogLine := strings.HasPrefix(line, "{") || strings.HasPrefix(line, fieldsDirective) ||
			strings.Contains(line, `] "`)
		if t.line > maxTitleLines || isLogLine {
			break
		}
		t.end += len(line)
		for _, t.separator = range ",;\t|" {
			t.header, _ = t.reader(strings.NewReader(line)).Read()
			if slices.ContainsFunc(t.header, isTime) {
				return t, true
			}
		}
	}
	return t, false
}

func (t *table) reader(r io.Reader) *csv.Reader {
	rows := csv.NewReader(r)
	rows.Comma, rows.FieldsPerRecord, rows.ReuseRecord, rows.TrimLeadingSpace = t.separator, -1, true, t.separator != '\t'
	return rows
}

// rowsPerBatch makes a batch of CSV about as long as one of lines.
const rowsPerBatch = 8192

// parseTable reads the rows of t from r, which stands at the start of the file.
func (p *parser) parseTable(t table, r *bufio.Reader, emit func(batch) error) error {
	columns := make([][]int, len(t.header))
	var durationUnit float64
	for i, name := range t.header {
		durationUnit = cmp.Or(durationUnit, writerUnits[fold(name)])
		columns[i] = p.sourcesNamed(name)
		if len(columns[i]) > 0 && p.offered[columns[i][0]] {
			return fmt.Errorf("line %d names the column %q twice", t.line, name)
		}
		p.offer(columns[i], "")
	}
	if i := slices.Index(p.offered[:p.named], false); i >= 0 {
		return fmt.Errorf("it has no column %q; its columns are %q", p.sources[i].name, t.header)
	}
	p.decimalComma = t.separator == ';'
	_, _ = r.Discard(t.end) // This cannot fail, since findTable saw these bytes in r's buffer.
	rows := t.rows(r)
	for {
		line := rows.line
		row, unreadable, err := rows.next()
		switch {
		case errors.Is(err, io.EOF):
			return emit(p.flush())
		case err != nil:
			return err
		case unreadable != nil:
			p.finish(line, unreadable)
		case !isBlank(row) && !slices.Equal(row, t.header):
			p.reset()
			p.names, p.cells, p.durationUnit = t.header, row, durationUnit
			p.finish(line, p.parseRow(row, columns))
		}
		if p.rows == rowsPerBatch {
			if err := emit(p.flush()); err != nil {
				return err
			}
		}
	}
}

func (p *parser) parseRow(row []string, columns [][]int) error {
	if len(row) > len(columns) && !isBlank(row[len(columns):]) {
		return columnsError(len(row), len(columns))
	}
	for i, cell := range row[:min(len(row), len(columns))] {
		p.offer(columns[i], cell)
	}
	p.finishNamed()
	return nil
}

func columnsError(row, header int) error {
	return fmt.Errorf("it has %d columns, and the header %d", row, header)
}

func isBlank(cells []string) bool {
	return !slices.ContainsFunc(cells, func(cell string) bool { return strings.TrimSpace(cell) != "" })
}
