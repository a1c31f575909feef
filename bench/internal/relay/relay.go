// Package relay makes a Redis on loopback seem far away.
package relay

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/flyball/flyball/internal/testenv"
	"github.com/flyball/flyball/internal/testenv/redistest"
)

// variable makes this program a relay. It holds the relay's address, its target and its delay.
const variable = "FLYBALL_BENCH_RELAY"

// ServeIfAsked never returns in a process that [Start] began. Call it first in TestMain.
func ServeIfAsked() {
	settings, isRelay := os.LookupEnv(variable)
	if !isRelay {
		return
	}
	var address string
	relay := redistest.Relay{Sleep: SleepPrecisely}
	if _, err := fmt.Sscan(settings, &address, &relay.Target, &relay.Delay); err != nil {
		panic(err)
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		panic(err)
	}
	relay.Serve(listener)
	os.Exit(1)
}

// SleepPrecisely is time.Sleep without its rounding up to a millisecond.
func SleepPrecisely(d time.Duration) {
	_, _ = unix.Select(0, nil, nil, nil, new(unix.NsecToTimeval(d.Nanoseconds())))
}

// Start returns what clients take for server: a relay that holds each command for delay.
// It is a process of its own, so that it does not queue behind the callers' goroutines.
func Start(t testing.TB, server *redistest.Server, delay time.Duration) *redistest.Server {
	address := testenv.FreeAddr(t)
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(os.Environ(), "GOMAXPROCS=4", fmt.Sprintf("%s=%s %s %d", variable, address, server.Addr, delay))
	process := testenv.Start(t, cmd)
	t.Cleanup(func() { _ = process.Stop(os.Kill) })
	testenv.WaitForListener(t, address)
	return &redistest.Server{Addr: address, URL: "redis://" + address}
}
