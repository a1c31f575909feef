package policy_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/internal/testenv"
	"github.com/flyball/flyball/policy"
)

func write(t *testing.T, path, content string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

// open writes and opens flyball.yaml in the working directory.
func open(t *testing.T, content string, options policy.Options) *policy.Policy {
	t.Helper()
	write(t, "flyball.yaml", content)
	if options.Logger == nil {
		options.Logger = slog.New(slog.DiscardHandler)
	}
	p, err := policy.Open("flyball.yaml", options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = p.Close() })
	return p
}

// get returns the status, the limit and what remains.
func get(p *policy.Policy, target string) string {
	w := httptest.NewRecorder()
	p.Middleware(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})).ServeHTTP(w, httptest.NewRequest(http.MethodGet, target, nil))
	return fmt.Sprint(w.Code, " ", w.Header().Get("RateLimit-Remaining"), "/", w.Header().Get("RateLimit-Limit"))
}

func expect(t *testing.T, p *policy.Policy, target, want string) {
	t.Helper()
	if got := get(p, target); got != want {
		t.Errorf("%s: got %s, want %s", target, got, want)
	}
}

func limitOf(n int) string {
	return fmt.Sprintf("store: memory\nrules: [{name: api, limit: %d/366d, algorithm: sliding_log}]", n)
}

func TestFollowsItsFiles(t *testing.T) {
	t.Chdir(t.TempDir())
	var failures atomic.Int64
	p := open(t, limitOf(1), policy.Options{OnReload: func(err error) {
		if err != nil {
			failures.Add(1)
		}
	}})
	expect(t, p, "/", "200 0/1")
	write(t, "flyball.yaml", "clients: {file: late.yaml}\n"+limitOf(20))
	testenv.Eventually(t, "a reload to fail", func() bool { return failures.Load() > 0 })
	expect(t, p, "/", "429 0/1")
	write(t, "late.yaml", "[]")
	testenv.Eventually(t, "the new limit, less what was spent", func() bool { return get(p, "/") == "200 18/20" })
}

func TestReloadsLoseNoRequestAndNoCount(t *testing.T) {
	t.Chdir(t.TempDir())
	p := open(t, limitOf(1000), policy.Options{})
	var callers sync.WaitGroup
	for range 4 {
		callers.Go(func() {
			for range 200 {
				if got := get(p, "/"); !strings.HasPrefix(got, "200") {
					t.Errorf("got %s", got)
				}
			}
		})
	}
	for range 100 {
		if err := p.Reload(); err != nil {
			t.Error(err)
		}
	}
	callers.Wait()
	expect(t, p, "/", "200 199/1000")
}

func TestAQuotaOutlastsTheProcess(t *testing.T) {
	t.Chdir(t.TempDir())
	const quota = "rules: [{name: api, limit: 5/366d}]"
	p := open(t, quota, policy.Options{})
	expect(t, p, "/", "200 4/5")
	if _, err := policy.Open("flyball.yaml", policy.Options{}); err == nil || !strings.Contains(err.Error(), "flyball.state") {
		t.Errorf("a second user of the state file got %v", err)
	}
	if err := p.Close(); err != nil {
		t.Fatal(err)
	}
	expect(t, open(t, quota, policy.Options{}), "/", "200 3/5")
}

func TestTheStateFileIsMadeOnlyWhenNeeded(t *testing.T) {
	const gateway = "gateway: {listen: ':0', upstream: 'http://127.0.0.1:1'}\n"
	for _, c := range []struct {
		policy  string
		limiter *flyball.Limiter
		want    string
	}{
		{"rules: [{name: a, limit: 5/hour}]", nil, "[]"},
		{"rules: [{name: a, limit: 5/hour, ban: {after: 1, for: 1m}}]", nil, "[flyball.state.lock]"},
		{"rules: [{name: a, limit: 5/month}]", flyball.New(flyball.Config{}), "[]"},
		{"store: memory\nrules: [{name: a, limit: 5/month}]", nil, "[]"},
		{gateway + "rules: [{name: a, limit: 5/month}]", nil, "[]"},
		{gateway + "rules: [{name: a, at: app, limit: 5/month}]", nil, "[flyball.state.app.lock]"},
	} {
		t.Run("", func(t *testing.T) {
			t.Chdir(t.TempDir())
			open(t, c.policy, policy.Options{Limiter: c.limiter})
			if locks, _ := filepath.Glob("*.lock"); fmt.Sprint(locks) != c.want {
				t.Errorf("%s: made %v, want %s", c.policy, locks, c.want)
			}
		})
	}
}

func TestTheApplicationNamesTheClient(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "clients.yaml", "- {name: vip, plan: pro, limits: {api: 50/hour}, key_sha256: "+strings.Repeat("ab", 32)+"}")
	p := open(t, "clients: {file: clients.yaml}\nrules: [{name: api, limit: {anonymous: 2/hour, pro: 9/hour, default: 5/hour}}]", policy.Options{
		Client: func(r *http.Request) policy.Client {
			return policy.Client{Name: r.FormValue("name"), Plan: r.FormValue("plan")}
		},
	})
	expect(t, p, "/", "200 1/2")
	expect(t, p, "/?name=192.0.2.1", "200 4/5")
	expect(t, p, "/?name=ann&plan=trial", "200 4/5")
	expect(t, p, "/?name=ann&plan=PRO", "200 7/9")
	expect(t, p, "/?name=vip", "200 49/50")
}

func TestWarnsWhenAllRulesAreForTheEdge(t *testing.T) {
	t.Chdir(t.TempDir())
	var log bytes.Buffer
	p := open(t, "api: {listen: '127.0.0.1:0'}\nrules: [{name: a, limit: 0/s}]", policy.Options{Logger: slog.New(slog.NewTextHandler(&log, nil))})
	expect(t, p, "/", "200 /")
	if _ = p.Close(); !strings.Contains(log.String(), "no rule to enforce") {
		t.Errorf("logged only %q", &log)
	}
}

func TestOpenNamesWhatIsWrong(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "flyball.yaml", "rules:\n  - name: a\n    limit: 5\n")
	if _, err := policy.Open("flyball.yaml", policy.Options{}); err == nil || !strings.Contains(err.Error(), "flyball.yaml:3") {
		t.Errorf("got %v", err)
	}
}
