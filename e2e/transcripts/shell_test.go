package transcripts_test

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/flyball/flyball/internal/testenv"
	"github.com/flyball/flyball/internal/testenv/e2e"
)

const (
	prompt = "<prompt>"

	// patience leaves time to compile a program on a busy machine.
	patience = 3 * time.Minute
)

// A shell is one bash, whose background jobs end with it.
type shell struct {
	t       *testing.T
	input   io.Writer
	process *testenv.Process
	scratch string
	seen    int // how much of the output belongs to earlier commands
}

// startShell starts in the clone, with each of programs on the PATH under its name.
func startShell(t *testing.T, programs map[string]string) *shell {
	bin, scratch := t.TempDir(), t.TempDir()
	for name, path := range programs {
		if err := os.Symlink(path, filepath.Join(bin, name)); err != nil {
			t.Fatal(err)
		}
	}
	cmd := exec.Command(testenv.Program(t, "bash"))
	cmd.Dir = e2e.Repo()
	cmd.Env = append(os.Environ(), "PATH="+bin+":"+os.Getenv("PATH"),
		"TMPDIR="+scratch, "XDG_DATA_HOME="+scratch, "KUBECONFIG="+filepath.Join(scratch, "none"), "GOPROXY=off")
	input, err := cmd.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	s := &shell{t: t, input: input, process: testenv.Start(t, cmd), scratch: scratch}
	s.run(`exec 2>&1; trap '{ kill -KILL $(jobs -p); wait; } 2>/dev/null' EXIT`)
	return s
}

// run returns what the command printed.
func (s *shell) run(command string) string {
	if _, err := fmt.Fprintf(s.input, "%s\necho '%s'\n", command, prompt); err != nil {
		s.t.Fatal(err)
	}
	for start := time.Now(); time.Since(start) < patience; time.Sleep(5 * time.Millisecond) {
		if printed, _, done := strings.Cut(s.process.Output()[s.seen:], prompt+"\n"); done {
			s.seen += len(printed) + len(prompt+"\n")
			return printed
		}
	}
	s.t.Fatalf("%s did not end", command)
	return ""
}

// dir returns the current directory, for writing. A page must have left the clone by then.
func (s *shell) dir() string {
	dir := strings.TrimSpace(s.run("pwd"))
	if !strings.HasPrefix(dir, s.scratch) {
		s.t.Fatalf(`the page works in %s; start it with cd "$(mktemp -d)"`, dir)
	}
	return dir
}
