package memory

import (
	"encoding/binary"
	"iter"
	"time"

	"github.com/flyball/flyball/internal/engine/algo"
	"github.com/flyball/flyball/internal/engine/core"
)

// A record is a tag byte and then mostly varints, as docs/internals/state-file.md describes. A key's tag is its core.Kind.
const (
	knownBit     = 0x40 // in a key's tag
	overrideTag  = 0x80
	removalTag   = 0x81
	malformedTag = 0 // It is never stored.
)

func (t *table) appendKey(b []byte, s *slot) []byte {
	var m algo.Meter
	t.read(s, &m)
	if m.Shape.Kind == core.SlidingLog {
		m.A = int64(len(m.Log))
	}
	tag := byte(m.Shape.Kind)
	if t.groupOf(s).known {
		tag |= knownBit
	}
	b = appendID(append(b, tag), s.id())
	b = appendInts(b, m.Shape.Rate, m.Shape.Capacity+m.Granted, m.Shape.Period, m.At, m.A, m.B)
	for _, e := range m.Log {
		b = appendInts(b, e.At, e.Total)
	}
	return b
}

func appendOverride(b []byte, o core.Override) []byte {
	b = append(append(b, overrideTag), o.ID[:]...)
	return append(appendInts(b, o.Until.UnixMicro(), int64(len(o.Value))), o.Value...)
}

func appendID(b []byte, key id) []byte {
	return binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint64(b, key.lo), key.hi)
}

func appendInts(b []byte, values ...int64) []byte {
	for _, v := range values {
		b = binary.AppendVarint(b, v)
	}
	return b
}

// A record is a key's state, a key's removal or an override.
type record struct {
	tag      byte
	key      id
	class    class
	meter    algo.Meter
	override core.Override
}

// WellFormed reports whether Restore can read all of a run of records.
func WellFormed(run []byte) bool {
	for r := range recordsOf(run) {
		if r.tag == malformedTag {
			return false
		}
	}
	return true
}

// recordsOf yields each record in the same memory. One that is malformed is the last.
func recordsOf(run []byte) iter.Seq[*record] {
	return func(yield func(*record) bool) {
		in := recordReader{rest: run}
		var r record
		for len(in.rest) > 0 && !in.failed {
			in.read(&r)
			if !yield(&r) {
				return
			}
		}
	}
}

// A recordReader gives zero values once it has failed.
type recordReader struct {
	rest   []byte
	failed bool
}

func (in *recordReader) read(r *record) {
	*r = record{tag: in.bytes(1)[0]}
	switch r.tag {
	case overrideTag:
		copy(r.override.ID[:], in.bytes(int64(len(r.override.ID))))
		r.override.Until = time.UnixMicro(in.int())
		r.override.Value = string(in.bytes(in.int()))
	case removalTag:
		r.key = in.id()
	default:
		r.key = in.id()
		in.readState(r)
	}
	if in.failed {
		r.tag = malformedTag
	}
}

func (in *recordReader) readState(r *record) {
	shape, m := &r.class.Shape, &r.meter
	*shape = core.Shape{Kind: core.Kind(r.tag &^ knownBit), Saved: true, Rate: in.int(), Capacity: in.int(), Period: in.int()}
	shape.Durable = shape.Period == 0 || shape.Period >= (24*time.Hour).Microseconds()
	r.class.known = r.tag&knownBit != 0
	m.Shape, m.State = shape, algo.State{At: in.int(), A: in.int(), B: in.int()}
	if shape.Kind == core.FixedWindow && shape.Capacity > shape.Rate {
		m.Granted, shape.Capacity = shape.Capacity-shape.Rate, shape.Rate
		r.class.granted = m.Granted
	}
	for shape.Kind == core.SlidingLog && int64(len(m.Log)) < m.A && !in.failed {
		m.Log = append(m.Log, algo.Entry{At: in.int(), Total: in.int()})
	}
	in.failed = in.failed || !isComputable(m)
}

// isComputable reports whether a state is within the bounds that the arithmetic relies on.
func isComputable(m *algo.Meter) bool {
	s := m.Shape
	if s.Rate <= 0 || s.Capacity <= 0 || min(s.Period, m.At, m.A, m.B) < 0 {
		return false
	}
	switch s.Kind {
	case core.TokenBucket, core.LeakyBucket:
		drainsIn := float64(m.A) * float64(s.Period) / float64(s.Rate)
		return m.B < s.Period && drainsIn < 1<<62
	case core.SlidingCounter:
		return s.Period > 0
	case core.SlidingLog:
		return s.Period > 0 && m.B <= int64(len(m.Log))
	}
	return s.Kind == core.FixedWindow || s.Kind == core.Ban
}

func (in *recordReader) bytes(n int64) (b []byte) {
	in.failed = in.failed || n < 0 || n > int64(len(in.rest))
	if !in.failed {
		b, in.rest = in.rest[:n], in.rest[n:]
	}
	return b
}

func (in *recordReader) int() int64 {
	v, n := binary.Varint(in.rest)
	in.failed = in.failed || n <= 0
	in.bytes(int64(n))
	return v
}

func (in *recordReader) id() id {
	var raw [12]byte
	copy(raw[:], in.bytes(int64(len(raw))))
	return id{binary.LittleEndian.Uint64(raw[:]), binary.LittleEndian.Uint32(raw[8:])}
}
