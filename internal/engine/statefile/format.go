package statefile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"

	"github.com/flyball/flyball/internal/engine/memory"
)

// The formats are described in docs/internals/state-file.md.
const (
	magic       = "flyball state "
	firstLineV1 = magic + "1\n"
	firstLine   = magic + "2\n"
	headerSize  = len(firstLine) + 8 + 8 + crc32.Size
	frameHead   = 8
)

var errLaterVersion = errors.New("a later version of flyball wrote it; upgrade, or move it away to start with nothing spent")

// A header says how much of a file counts. It is written last, so bytes past its size are a save that never finished.
type header struct {
	snapshotSize int64 // The changes start here.
	size         int64
}

func (h header) bytes() []byte {
	b := binary.LittleEndian.AppendUint64([]byte(firstLine), uint64(h.snapshotSize))
	b = binary.LittleEndian.AppendUint64(b, uint64(h.size))
	return binary.LittleEndian.AppendUint32(b, crc32.ChecksumIEEE(b))
}

func appendFrame(b, records []byte) []byte {
	b = binary.LittleEndian.AppendUint32(b, uint32(len(records)))
	b = binary.LittleEndian.AppendUint32(b, crc32.ChecksumIEEE(records))
	return append(b, records...)
}

// contents is what could be read of a file.
type contents struct {
	runs   [][]byte // They are runs of records, oldest first, up to any damage.
	header header   // It is zero unless the file is whole and in the current format.
	damage string   // It is empty if the file is whole.
}

func parse(file []byte) (contents, error) {
	switch {
	case len(file) == 0:
		return contents{damage: "it is empty"}, nil
	case bytes.HasPrefix(file, []byte(firstLineV1)):
		return parseV1(file), nil
	case len(file) >= headerSize && endsInChecksum(file[:headerSize]) && bytes.HasPrefix(file, []byte(firstLine)):
		return parseCurrent(file), nil
	case bytes.HasPrefix(file, []byte(magic)) && (endsInChecksum(file[:min(headerSize, len(file))]) || endsInChecksum(file)):
		return contents{}, errLaterVersion
	}
	runs, _ := parseFrames(file[min(headerSize, len(file)):])
	return contents{runs: runs, damage: "its header is damaged"}, nil
}

func parseV1(file []byte) contents {
	end := len(file) - crc32.Size
	if end < len(firstLineV1) || !endsInChecksum(file) || !memory.WellFormed(file[len(firstLineV1):end]) {
		return contents{damage: "its checksum is wrong"}
	}
	return contents{runs: [][]byte{file[len(firstLineV1):end]}}
}

func parseCurrent(file []byte) contents {
	numbers := file[len(firstLine):]
	h := header{int64(binary.LittleEndian.Uint64(numbers)), int64(binary.LittleEndian.Uint64(numbers[8:]))}
	end := min(max(h.size, int64(headerSize)), int64(len(file)))
	runs, whole := parseFrames(file[headerSize:end])
	switch {
	case end != h.size:
		return contents{runs: runs, damage: "it is cut short"}
	case !whole:
		return contents{runs: runs, damage: "a checksum is wrong"}
	}
	return contents{runs: runs, header: h}
}

func parseFrames(rest []byte) (runs [][]byte, whole bool) {
	for len(rest) >= frameHead {
		size, sum := int64(binary.LittleEndian.Uint32(rest)), binary.LittleEndian.Uint32(rest[4:])
		if size == 0 || size > int64(len(rest)-frameHead) {
			break
		}
		run := rest[frameHead:][:size]
		if crc32.ChecksumIEEE(run) != sum || !memory.WellFormed(run) {
			break
		}
		runs, rest = append(runs, run), rest[frameHead+size:]
	}
	return runs, len(rest) == 0
}

func endsInChecksum(b []byte) bool {
	end := len(b) - crc32.Size
	return crc32.ChecksumIEEE(b[:end]) == binary.LittleEndian.Uint32(b[end:])
}

// isForeign reports whether a file is something else that was named by mistake. Damage leaves most of
// the first line, or zeros.
func isForeign(file []byte) bool {
	wrong := 0
	for i, b := range file[:min(len(file), len(magic))] {
		if b != magic[i] && b != 0 {
			wrong++
		}
	}
	return wrong > 1
}
