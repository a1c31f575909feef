package algo

import (
	"math"
	"time"
)

// A concurrency limit holds A places. Nothing tells when one will come back.

const placeRetryAdvice = time.Second

func (m *Meter) placesExpiry() int64 {
	if m.A == 0 {
		return m.At
	}
	return math.MaxInt64
}
