// Package testenv finds and runs the real programs that tests drive.
package testenv

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
)

// Program returns the path of a program on PATH, in /usr/sbin, or among those that
// scripts/install-tools brings. Without it the test is skipped, or in CI fails.
func Program(t testing.TB, name string) string {
	t.Helper()
	return find(t, name, name, filepath.Join("/usr/sbin", name), filepath.Join(toolsDir(), name, "bin", name))
}

// Tool is Program for one particular build that scripts/install-tools brings, such as ("redis8", "redis-server").
func Tool(t testing.TB, build, name string) string {
	t.Helper()
	return find(t, build, filepath.Join(toolsDir(), build, "bin", name))
}

func toolsDir() string {
	cache := cmp.Or(os.Getenv("XDG_CACHE_HOME"), filepath.Join(os.Getenv("HOME"), ".cache"))
	return cmp.Or(os.Getenv("FLYBALL_TOOLS"), filepath.Join(cache, "flyball", "tools"))
}

func find(t testing.TB, name string, candidates ...string) string {
	t.Helper()
	for _, candidate := range candidates {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	reason := name + " is not installed; scripts/test installs it"
	if os.Getenv("CI") != "" {
		t.Fatal(reason)
	}
	announce(reason)
	t.Skip(reason)
	return ""
}

var announced sync.Map

// announce writes to the terminal, because "go test ./..." hides all that a passing package prints.
func announce(reason string) {
	if _, repeated := announced.LoadOrStore(reason, true); repeated {
		return
	}
	if terminal, err := os.OpenFile("/dev/tty", os.O_WRONLY, 0); err == nil {
		_, _ = fmt.Fprintf(terminal, "skip\t%s: %s\n", filepath.Base(os.Args[0]), reason)
		_ = terminal.Close()
	}
}
