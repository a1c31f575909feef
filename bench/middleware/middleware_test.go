// Package middleware times httplimit beside other net/http middleware, with no network, and grpclimit on loopback.
package middleware

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"runtime"
	"sync"
	"testing"
)

const ample = 1_000_000_000

func BenchmarkAdmit(b *testing.B) {
	for _, keys := range []int{1, 10_000, 1_000_000} {
		b.Run(fmt.Sprint("keys=", keys), func(b *testing.B) { compare(b, inMemory, ample, keys, 1, http.StatusOK) })
	}
}

func BenchmarkRefuse(b *testing.B) { compare(b, inMemory, 1, 1, 1, http.StatusTooManyRequests) }

func BenchmarkRedis(b *testing.B) {
	for _, callers := range []int{1, 256} {
		b.Run(fmt.Sprint("callers=", callers), func(b *testing.B) { compare(b, onRedis, ample, 10_000, callers, http.StatusOK) })
	}
}

// A sink is a ResponseWriter that costs next to nothing.
type sink struct {
	header http.Header
	status int
}

func (s *sink) Header() http.Header         { return s.header }
func (s *sink) WriteHeader(status int)      { s.status = status }
func (s *sink) Write(b []byte) (int, error) { return len(b), nil }

// A caller uses one request and one sink over and over.
type caller struct {
	sink
	request *http.Request
}

func newCaller() *caller {
	return &caller{sink{header: http.Header{}}, httptest.NewRequest(http.MethodGet, "/", nil)}
}

func (c *caller) call(h http.Handler, peer string) int {
	clear(c.header)
	c.status, c.request.RemoteAddr = 0, peer
	h.ServeHTTP(&c.sink, c.request)
	return c.status
}

// compare times requests from known addresses, drawn at random.
func compare(b *testing.B, contenders []contender, limit, keys, callers, want int) {
	peers := make([]string, keys)
	for i := range peers {
		peers[i] = fmt.Sprintf("10.%d.%d.%d:54321", i>>16, i>>8&255, i&255)
	}
	for _, c := range contenders {
		b.Run(c.name, func(b *testing.B) {
			h := c.start(b, limit)(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusOK) }))
			first := newCaller()
			for _, peer := range peers {
				first.call(h, peer)
			}
			runtime.GC()
			b.ReportAllocs()
			drive(b, callers, func() func() {
				caller := newCaller()
				return func() {
					if got := caller.call(h, peers[rand.IntN(keys)]); got != want || len(caller.header) < 3 {
						panic(fmt.Sprint(c.name, " answered ", got, caller.header))
					}
				}
			})
		})
	}
}

// drive times one caller with b.Loop, so that its set-up runs once, and several with b.N.
func drive(b *testing.B, callers int, newCall func() func()) {
	if callers == 1 {
		for call := newCall(); b.Loop(); {
			call()
		}
		return
	}
	b.ResetTimer()
	var running sync.WaitGroup
	for i := range callers {
		running.Go(func() {
			call := newCall()
			for range (b.N + i) / callers {
				call()
			}
		})
	}
	running.Wait()
}
