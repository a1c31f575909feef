package gateway

import (
	"flag"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/flyball/flyball/bench/internal/load"
	"github.com/flyball/flyball/internal/testenv/e2e"
)

var (
	profilePath    = flag.String("profile", "", "where TestWriteProfile writes; $FLYBALL_BINARY must be built with the tag profile")
	profileSeconds = flag.Int("profile-seconds", 4, "how long each load of the profile lasts")
)

// TestWriteProfile records a mixed load, by which the compiler then optimises. "bench/run profile" runs it.
func TestWriteProfile(t *testing.T) {
	if *profilePath == "" {
		t.Skip("-profile names no file")
	}
	binary := e2e.Binary(t) // Its bare name keeps this machine's paths out of the profile.
	merge := exec.Command("go", "tool", "pprof", "-proto", "-output", *profilePath, filepath.Base(binary))
	merge.Dir = filepath.Dir(binary)
	for _, cell := range []cell{
		{name: "GET", outcome: load.Allowed, keys: 10_000},
		{name: "POST", outcome: load.Allowed, keys: 10_000, bodySize: 1000},
		{name: "TLS", outcome: load.Allowed, keys: 100, bodySize: 20_000, secure: true},
		{name: "flood", outcome: load.Refused, keys: 10_000},
	} {
		upstream := startUpstream(t, cell)
		for _, c := range peers {
			if !strings.HasPrefix(c.name, "flyball") || !regexp.MustCompile(*only).MatchString(cell.name+"/"+c.name) {
				continue
			}
			e := c.enter(t, cell, upstream)
			e.requests.Run(t, *profileSeconds)
			server := e.processes["server"]
			if err := server.Stop(syscall.SIGUSR1); err != nil {
				t.Fatal(err)
			}
			merge.Args = append(merge.Args, filepath.Join(server.Cmd.Dir, "cpu.pprof"))
		}
	}
	if output, err := merge.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
}
