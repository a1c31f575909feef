package accesslog

import (
	"cmp"
	"container/heap"
	"encoding/binary"
	"iter"
	"slices"
)

// A run is the requests of some neighbouring lines, sorted by time. Sorting each run as it is read,
// and merging them on the way out, needs no index: a request takes a few bytes and its new text.
type run struct {
	// Each record is the time since the one before, then for each kept field a length and, unless
	// that is 0, an offset into text. All are varints.
	records     []byte
	text        string
	count       int
	first, last int64
	subSecond   bool
	folded      bool  // Its one record stands for all its requests.
	filled      []int // It counts the records that have each kept field.
}

// A builder makes one run after another.
type builder struct {
	rows    []row
	fields  []byte
	text    []byte
	offsets map[string]int // It says where the long values stand in text.
	filled  []int
}

// A row is a time, and a span of builder.fields.
type row struct {
	at         int64
	start, end int
}

// shareFrom is the length from which looking for a value's earlier copy pays.
const shareFrom = 16

func (b *builder) add(at int64, keep []Field, values []string) {
	if b.filled == nil {
		b.filled = make([]int, len(keep))
	}
	if b.offsets == nil {
		b.offsets = map[string]int{}
	}
	start := len(b.fields)
	for i, f := range keep {
		value := values[f]
		b.fields = binary.AppendUvarint(b.fields, uint64(len(value)))
		if value != "" {
			b.fields = binary.AppendUvarint(b.fields, uint64(b.store(value)))
			b.filled[i]++
		}
	}
	b.rows = append(b.rows, row{at, start, len(b.fields)})
}

func (b *builder) store(value string) (offset int) {
	if len(value) >= shareFrom {
		if offset, seen := b.offsets[value]; seen {
			return offset
		}
		b.offsets[value] = len(b.text)
	}
	b.text = append(b.text, value...)
	return len(b.text) - len(value)
}

func (b *builder) build() *run {
	if len(b.rows) == 0 {
		return nil
	}
	r := &run{text: string(b.text), count: len(b.rows), filled: b.filled}
	slices.SortFunc(b.rows, func(x, y row) int {
		if x.at == y.at {
			return x.start - y.start
		}
		return cmp.Compare(x.at, y.at)
	})
	records := b.text[:0]
	for _, row := range b.rows {
		records = append(binary.AppendUvarint(records, uint64(row.at-r.last)), b.fields[row.start:row.end]...)
		r.last, r.subSecond = row.at, r.subSecond || row.at%1e6 != 0
	}
	r.records, r.first = slices.Clone(records), b.rows[0].at
	clear(b.offsets)
	*b = builder{rows: b.rows[:0], fields: b.fields[:0], text: records[:0], offsets: b.offsets}
	return r
}

// An Entry is one request.
type Entry struct {
	At     int64    // It is in Unix microseconds.
	Values []string // They are indexed by Field. One is "" if the line had none, or the field was not kept.
}

// A Part is some of a log's requests: all of them, unless Options.Group is set.
type Part struct {
	Requests int

	schema *schema
	runs   []*run
}

// All yields the requests in time order, and those of one instant in the order of reading.
// It reuses the Entry, but its strings stay valid.
func (p *Part) All() iter.Seq[*Entry] {
	return func(yield func(*Entry) bool) {
		var open cursors
		for i, r := range p.runs {
			c := &cursor{run: r, records: r.records, text: r.text, order: i}
			c.at = int64(c.next())
			open = append(open, c)
		}
		heap.Init(&open)
		e := &Entry{Values: make([]string, p.schema.width)}
		for len(open) > 0 {
			c := open[0]
			e.At = c.at
			for _, f := range p.schema.Keep {
				e.Values[f] = c.value()
			}
			if !yield(e) {
				return
			}
			if len(c.records) == 0 && c.repeat() {
				heap.Fix(&open, 0)
			} else if len(c.records) == 0 {
				heap.Pop(&open)
			} else if gap := c.next(); gap > 0 {
				c.at += int64(gap)
				heap.Fix(&open, 0)
			}
		}
	}
}

// A cursor stands in a run, after the time of a record.
type cursor struct {
	at       int64
	order    int
	records  []byte
	text     string
	run      *run
	repeated int
}

func (c *cursor) next() uint64 {
	n, size := binary.Uvarint(c.records)
	c.records = c.records[size:]
	return n
}

func (c *cursor) value() string {
	if length := c.next(); length > 0 {
		return c.text[c.next():][:length]
	}
	return ""
}

// cursors is a heap, with the earliest on top.
type cursors []*cursor

func (h cursors) Len() int      { return len(h) }
func (h cursors) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h cursors) Less(i, j int) bool {
	return h[i].at < h[j].at || h[i].at == h[j].at && h[i].order < h[j].order
}
func (h *cursors) Push(c any) { *h = append(*h, c.(*cursor)) }
func (h *cursors) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
