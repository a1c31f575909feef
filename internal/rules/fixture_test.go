package rules_test

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/internal/door"
	"github.com/flyball/flyball/internal/engine/core"
	"github.com/flyball/flyball/internal/observe"
	"github.com/flyball/flyball/internal/rules"
	"github.com/flyball/flyball/internal/rules/clients"
	"github.com/flyball/flyball/internal/rules/config"
	"github.com/flyball/flyball/internal/rules/operator"
	"github.com/flyball/flyball/internal/testenv"
	"github.com/flyball/flyball/internal/testenv/redistest"
	"github.com/flyball/flyball/redisstore"
)

// Each client's key is its name after "key-".
var clientsFile = fmt.Sprintf(`
- {name: ann, plan: free, attrs: {org: acme}, key_sha256: %x}
- {name: bob, plan: pro, attrs: {org: acme}, key_sha256: %x}
- {name: root, plan: internal, key_sha256: %x}
- {name: vip, plan: free, limits: {api: 7/min}, key_sha256: %x}
`, hashOfKey("ann"), hashOfKey("bob"), hashOfKey("root"), hashOfKey("vip"))

func hashOfKey(name string) [32]byte { return sha256.Sum256([]byte("key-" + name)) }

const tenants = `
plans: [anonymous, free, pro, internal]
clients: {file: clients.yaml}
rules:
  - name: api
    match: /v1/
    limit: {anonymous: 1/min, free: 2/min, pro: 4/min, internal: unlimited}
`

// A site is a policy in front of a handler, on a clock that only the test moves.
type site struct {
	*testing.T
	*rules.Engine
	limiter *flyball.Limiter
	elapsed atomic.Int64
	door    rules.Door
	handler http.HandlerFunc
	observe observe.Listener
	log     *slog.Logger
	operator.Operator
}

var epoch = time.Date(2028, time.February, 29, 12, 0, 0, 0, time.UTC)

func (s *site) now() time.Time       { return epoch.Add(time.Duration(s.elapsed.Load())) }
func (s *site) wait(d time.Duration) { s.elapsed.Add(int64(d)) }

func newSite(t *testing.T, settings flyball.Config, policy string) *site {
	s := &site{T: t, door: rules.App, handler: func(http.ResponseWriter, *http.Request) {}}
	settings.Now = s.now
	s.limiter = flyball.New(settings)
	s.load(policy)
	return s
}

// onEachStore runs test in memory and on Redis.
func onEachStore(t *testing.T, policy string, test func(s *site)) {
	t.Run("memory", func(t *testing.T) { test(newSite(t, flyball.Config{}, policy)) })
	t.Run("redis", func(t *testing.T) { test(siteOn(t, redistest.Start(t), policy)) })
}

func siteOn(t *testing.T, redis *redistest.Server, policy string) *site {
	store, err := redisstore.Open(redis.URL, redisstore.Options{Timeout: testenv.Patience, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = store.Close() })
	return newSite(t, flyball.Config{Store: store}, policy)
}

func (s *site) load(policy string) {
	s.Helper()
	dir := s.TempDir()
	s.must(os.WriteFile(filepath.Join(dir, "clients.yaml"), []byte(clientsFile), 0o600))
	file, err := config.Parse(filepath.Join(dir, "policy.yaml"), []byte(policy))
	s.must(err)
	directory, err := clients.Open(file, clients.Options{Now: s.now, Overrides: core.Unseal(s.limiter.Store()).Overrides})
	s.must(err)
	s.Engine, err = rules.New(file, s.limiter, rules.Options{Clients: directory, Log: s.log, Now: s.now, Observe: func(o *observe.Event) {
		if s.observe != nil {
			s.observe(o)
		}
	}})
	s.must(err)
	s.Operator = operator.Of(s.Engine)
}

func (s *site) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *site) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.serve(w, r, s.handler) }

func (s *site) serve(w http.ResponseWriter, r *http.Request, handler http.HandlerFunc) {
	req := door.RequestOf(s.Engine, r, s.door)
	door.Serve(s.Engine, w, &req, handler)
}

// request reads "METHOD TARGET", and then headers. From gives the peer, As a client, and Body the body.
func request(line string, headers ...string) *http.Request {
	method, target, _ := strings.Cut(line, " ")
	r := httptest.NewRequest(method, target, nil)
	for _, header := range headers {
		switch name, value, _ := strings.Cut(header, ": "); name {
		case "From":
			r.RemoteAddr = net.JoinHostPort(value, "1234")
		case "As":
			r.Header.Set("X-API-Key", "key-"+value)
		case "Body":
			r.Body, r.ContentLength = io.NopCloser(strings.NewReader(value)), int64(len(value))
		default:
			r.Header.Add(name, value)
		}
	}
	return r
}

type response struct {
	*httptest.ResponseRecorder
	site *site
	line string
}

func (s *site) send(line string, headers ...string) response {
	w := httptest.NewRecorder()
	s.ServeHTTP(w, request(line, headers...))
	return response{w, s, fmt.Sprint(line, headers)}
}

// is checks the status, and "Name: value" for headers, or for the error and rule of the body.
func (r response) is(status int, fields ...string) {
	r.site.Helper()
	if r.Code != status {
		r.site.Fatalf("%.200s: status %d, want %d; %s", r.line, r.Code, status, r.Body)
	}
	var body map[string]string
	_ = json.Unmarshal(r.Body.Bytes(), &body)
	for _, field := range fields {
		name, want, _ := strings.Cut(field, ": ")
		if got := cmp.Or(body[name], r.Header().Get(name)); got != want {
			r.site.Errorf("%.200s: %s is %q, want %q", r.line, name, got, want)
		}
	}
}

// admits checks how many of the same request, sent so many times, are not refused.
func (s *site) admits(want, times int, line string, headers ...string) {
	s.Helper()
	got := 0
	for range times {
		if s.send(line, headers...).Code != http.StatusTooManyRequests {
			got++
		}
	}
	if got != want {
		s.Errorf("%s %v: %d of %d admitted, want %d", line, headers, got, times, want)
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
