package redis

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/flyball/flyball/internal/testenv"
	"github.com/flyball/flyball/internal/testenv/redistest"
)

const (
	// relayVariable makes this program a relay. It holds the relay's address, its target and its delay.
	relayVariable = "FLYBALL_BENCH_RELAY"

	arrivalsPerSecond = 3000
)

// The relay is a process of its own, so that it does not queue behind the callers' goroutines.
func TestMain(m *testing.M) {
	settings, isRelay := os.LookupEnv(relayVariable)
	if !isRelay {
		os.Exit(m.Run())
	}
	var address string
	relay := redistest.Relay{Sleep: sleepPrecisely}
	if _, err := fmt.Sscan(settings, &address, &relay.Target, &relay.Delay); err != nil {
		panic(err)
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		panic(err)
	}
	relay.Serve(listener)
}

func sleepPrecisely(d time.Duration) {
	_, _ = unix.Select(0, nil, nil, nil, new(unix.NsecToTimeval(d.Nanoseconds())))
}

// startRelay returns what clients take for the server.
func startRelay(b *testing.B, server *redistest.Server, delay time.Duration) []*redistest.Server {
	address := testenv.FreeAddr(b)
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(os.Environ(), "GOMAXPROCS=4", fmt.Sprintf("%s=%s %s %d", relayVariable, address, server.Addr, delay))
	process := testenv.Start(b, cmd)
	b.Cleanup(func() { _ = process.Stop(os.Kill) })
	testenv.WaitForListener(b, address)
	return []*redistest.Server{{Addr: address, URL: "redis://" + address}}
}

// BenchmarkDistance times admitted calls to a million keys, with a relay that holds each command on its way to Redis.
func BenchmarkDistance(b *testing.B) {
	server, keys := redistest.Start(b), addresses(1_000_000)
	for _, distance := range []time.Duration{500 * time.Microsecond, 2 * time.Millisecond, 10 * time.Millisecond} {
		b.Run(fmt.Sprintf("away=%gms", distance.Seconds()*1000), func(b *testing.B) {
			relay := startRelay(b, server, distance)
			each := func(cell string, callers int, measure func(*testing.B, allowFunc)) {
				b.Run(cell, func(parent *testing.B) {
					for _, c := range contenders {
						var allow allowFunc
						parent.Run(c.name, func(b *testing.B) {
							if allow == nil {
								server.Do("FLUSHALL", "SYNC")
								allow = c.start(parent, relay, plenty)
								touch(b, allow, keys[:4*callers]) // This opens its connections.
							}
							measure(b, allow)
						})
					}
				})
			}
			each(fmt.Sprintf("arrivals=%d", arrivalsPerSecond), 64, func(b *testing.B, allow allowFunc) {
				wantVerdicts(b, measureArrivals(b, allow, keys), true)
			})
			for _, callers := range []int{8, 64, 1024} {
				each(fmt.Sprintf("callers=%d", callers), callers, func(b *testing.B, allow allowFunc) {
					wantVerdicts(b, measure(b, []*redistest.Server{server}, allow, keys, callers), true)
				})
			}
		})
	}
}

// measureArrivals starts calls at random moments, whether or not earlier ones have returned.
// It returns how many were admitted.
func measureArrivals(b *testing.B, allow allowFunc, keys []string) int64 {
	var admitted atomic.Int64
	waits := make([]time.Duration, b.N)
	var running sync.WaitGroup
	b.ResetTimer()
	due := time.Now()
	for i := range b.N {
		due = due.Add(time.Duration(rand.ExpFloat64() * float64(time.Second) / arrivalsPerSecond))
		for time.Until(due) > 0 {
			sleepPrecisely(time.Until(due))
		}
		running.Go(func() {
			start := time.Now()
			allowed, err := allow(keys[rand.IntN(len(keys))])
			waits[i] = time.Since(start)
			if err != nil {
				b.Error(err)
			}
			if allowed {
				admitted.Add(1)
			}
		})
	}
	running.Wait()
	b.ReportMetric(0, "ns/op")
	reportWaits(b, waits)
	return admitted.Load()
}
