package e2e_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/flyball/flyball/internal/testenv"
	"github.com/flyball/flyball/internal/testenv/e2e"
)

// serveToStdout runs a gateway with log: stdout, whose standard output is apart from its own log.
func serveToStdout(t *testing.T, stdout *os.File) *e2e.Server {
	app := httptest.NewServer(http.HandlerFunc(describeToApplication))
	t.Cleanup(app.Close)
	cmd := exec.Command("sh", "-c", `exec "$0" serve --config flyball.yaml >&3`, e2e.Binary(t))
	cmd.Dir, cmd.ExtraFiles = t.TempDir(), []*os.File{stdout}
	e2e.WriteFile(t, filepath.Join(cmd.Dir, "flyball.yaml"), fmt.Sprintf(`
gateway: {listen: "127.0.0.1:0", upstream: %q, timeouts: {drain: 0s}}
admin: {listen: "127.0.0.1:0"}
log: stdout
rules: [{name: api, limit: 100/min}]`, app.URL))
	e2e.Backdate(t, filepath.Join(cmd.Dir, "flyball.yaml"))
	return e2e.Start(t, cmd)
}

func TestStandardOutputHoldsTheDecisionLogAndNothingElse(t *testing.T) {
	stdout, err := os.Create(filepath.Join(t.TempDir(), "stdout"))
	if err != nil {
		t.Fatal(err)
	}
	defer stdout.Close()
	server := serveToStdout(t, stdout)
	e2e.Get(t, server.URL("/"))
	_ = server.Cmd.Process.Signal(syscall.SIGHUP)
	server.WaitForLog(t, "reloaded", 1)
	e2e.Get(t, server.URL("/"))
	if err := server.Stop(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	written, err := os.ReadFile(stdout.Name())
	if err != nil {
		t.Fatal(err)
	}
	var verdicts []string
	for text := range bytes.Lines(written) {
		var line struct{ Verdict string }
		if err := json.Unmarshal(text, &line); err != nil {
			t.Errorf("%q: %v", text, err)
		}
		verdicts = append(verdicts, line.Verdict)
	}
	if fmt.Sprint(verdicts) != "[allowed allowed]" {
		t.Errorf("got %s", written)
	}
}

func TestTheGatewayOutlivesTheReaderOfItsStandardOutput(t *testing.T) {
	reader, stdout, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer stdout.Close()
	server := serveToStdout(t, stdout)
	_ = reader.Close()
	e2e.Get(t, server.URL("/"))
	testenv.Eventually(t, "the log to be reported as failing", func() bool {
		return strings.Contains(e2e.Get(t, "http://"+server.Admin+"/metrics").Body, "\nflyball_log_failing 1\n")
	})
	if status := e2e.Get(t, server.URL("/")).Status; status != http.StatusOK {
		t.Errorf("got %d", status)
	}
}
