package config

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/flyball/flyball/internal/httpx/buffered"
)

// A Size is a number of bytes, written like 65536, 512KiB or 8 MB. A kilobyte is 1,024 bytes
// however it is spelt, as in nginx.
type Size int64

var sizeSyntax = regexp.MustCompile(`^(\d{1,9}(?:\.\d{1,2})?) ?(?:([kmg])i?)?b?$`)

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Size) UnmarshalText(text []byte) error {
	parts := sizeSyntax.FindStringSubmatch(strings.ToLower(strings.TrimSpace(string(text))))
	if parts == nil {
		return fmt.Errorf("%q is not a size: write it like 512KiB or 8MiB", text)
	}
	number, _ := strconv.ParseFloat(parts[1], 64)
	*s = Size(number * map[string]float64{"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30}[parts[2]])
	if *s < 1<<10 || *s > buffered.MaxBytes {
		return fmt.Errorf("%q is not between 1KiB and %dMiB", text, buffered.MaxBytes>>20)
	}
	return nil
}
