// Package transcripts_test carries out the docs as a reader would. It types each page's commands into one
// shell, starting in the clone, and compares what they print. Only the ports differ.
package transcripts_test

import (
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/flyball/flyball/internal/testenv"
	"github.com/flyball/flyball/internal/testenv/e2e"
)

var (
	port    = regexp.MustCompile(`\b(63[789]\d|808\d|900\d|909\d)\b`)
	address = regexp.MustCompile(`127\.0\.0\.1:\d+`)
	program = regexp.MustCompile(`^(nginx|caddy|traefik|helm|redis-server|python3|curl) `)

	// looksOnly matches commands that change nothing. They are repeated until a reload, a log or a webhook has caught up.
	looksOnly = regexp.MustCompile(`^(cat \S+$|flyball (usage|keys show) |curl .*/rate_limit$|curl .*/metrics )`)
)

func TestMain(m *testing.M) { e2e.Main(m) }

func TestThePagesCanBeCarriedOut(t *testing.T) {
	paths, _ := filepath.Glob(filepath.Join(e2e.Repo(), "docs", "guides", "*.md"))
	if len(paths) == 0 {
		t.Fatal("no pages found")
	}
	for _, path := range paths {
		page, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		if strings.Contains(string(page), "```console") {
			t.Run(filepath.Base(path), func(t *testing.T) { carryOut(t, stepsOf(string(page))) })
		}
	}
}

func carryOut(t *testing.T, steps []step) {
	programs := map[string]string{"flyball": e2e.Binary(t)}
	for _, step := range steps {
		if found := program.FindStringSubmatch(step.command); found != nil {
			programs[found[1]] = testenv.Program(t, found[1])
		}
	}
	r := reader{t: t, shell: startShell(t, programs), ports: map[string]string{}}
	for _, step := range steps {
		if step.file != "" {
			e2e.WriteFile(t, filepath.Join(r.shell.dir(), step.file), r.withFreePorts(step.content))
			continue
		}
		command, shown := r.withFreePorts(step.command), r.withFreePorts(step.output)
		printed := r.run(command)
		deadline := time.Now().Add(testenv.Patience)
		for !shows(shown, printed) && looksOnly.MatchString(command) && time.Now().Before(deadline) {
			time.Sleep(100 * time.Millisecond)
			printed = r.run(command)
		}
		if !shows(shown, printed) {
			t.Fatalf("$ %s\nprinted:\n%s\nbut the page shows:\n%s", command, printed, shown)
		}
	}
}

// A reader follows one page.
type reader struct {
	t     *testing.T
	shell *shell
	ports map[string]string // the free port that stands for each one on the page
}

// run waits for servers to start, as a person does without noticing.
func (r reader) run(command string) string {
	if strings.HasPrefix(command, "curl ") {
		for _, addr := range address.FindAllString(command, -1) {
			testenv.WaitForListener(r.t, addr)
		}
	}
	if !strings.HasSuffix(command, "&") {
		return r.shell.run(command)
	}
	r.movePortsInFiles()
	before := r.listeners()
	printed := r.shell.run(command)
	testenv.Eventually(r.t, "a listener of "+command, func() bool { return r.listeners() > before })
	return printed
}

func (r reader) listeners() (n int) {
	for _, free := range r.ports {
		conn, err := net.Dial("tcp", "127.0.0.1:"+free)
		if err == nil {
			_ = conn.Close()
			n++
		}
	}
	return n
}

func (r reader) withFreePorts(text string) string {
	return port.ReplaceAllStringFunc(text, func(shown string) string {
		if r.ports[shown] == "" {
			_, r.ports[shown], _ = net.SplitHostPort(testenv.FreeAddr(r.t))
		}
		return r.ports[shown]
	})
}

func (r reader) movePortsInFiles() {
	dir := r.shell.dir()
	for _, pattern := range []string{"*.yaml", "*.conf", "*.caddy", "Caddyfile"} {
		paths, _ := filepath.Glob(filepath.Join(dir, pattern))
		for _, path := range paths {
			content, err := os.ReadFile(path)
			if err != nil {
				r.t.Fatal(err)
			}
			if port.Match(content) {
				e2e.WriteFile(r.t, path, r.withFreePorts(string(content)))
			}
		}
	}
}
