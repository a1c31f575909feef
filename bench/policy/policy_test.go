// Package policy times the policy middleware, with its headers, on admitted requests.
package policy

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-chi/httprate"

	"github.com/flyball/flyball/internal/testenv/redistest"
	"github.com/flyball/flyball/policy"
)

const plenty = 1_000_000_000 // a minute

var served = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusOK) })

// A caller has an address and an API key of its own. They lie side by side in memory, as in a request just read.
type caller struct{ peer, key string }

func callers(n int) []caller {
	all := make([]caller, n)
	for i := range all {
		all[i].peer, all[i].key, _ = strings.Cut(fmt.Sprintf("10.%d.%d.%d:40000 key_%032x", i>>16, i>>8&255, i&255, i), " ")
	}
	return all
}

// routes returns so many rules, each with a route and a limit for each plan, and a path for each.
func routes(n int) (rules string, paths []string) {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, "  - {name: rule%d, match: ['GET /v1/things%[1]d/{id}'], limit: {anonymous: 0/min, pro: %d/min}}\n", i, plenty)
		paths = append(paths, fmt.Sprintf("/v1/things%d/42", i))
	}
	return "plans: [anonymous, pro]\nrules:\n" + text.String(), paths
}

// open returns the middleware of a policy, to which known are clients on the plan pro.
func open(b *testing.B, text string, known []caller) http.Handler {
	dir := b.TempDir()
	var clients strings.Builder
	for i, c := range known {
		fmt.Fprintf(&clients, "- {name: client%d, plan: pro, key_sha256: '%x'}\n", i, sha256.Sum256([]byte(c.key)))
	}
	if known != nil {
		text += "clients: {file: clients.yaml}\n"
	}
	for name, content := range map[string]string{"flyball.yaml": text, "clients.yaml": clients.String()} {
		path, earlier := filepath.Join(dir, name), time.Now().Add(-time.Hour) // too early to cause a reload
		if err := errors.Join(os.WriteFile(path, []byte(content), 0o600), os.Chtimes(path, earlier, earlier)); err != nil {
			b.Fatal(err)
		}
	}
	p, err := policy.Open(filepath.Join(dir, "flyball.yaml"), policy.Options{Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = p.Close() })
	return p.Middleware(served)
}

type discard struct {
	header http.Header
	status int
}

func (w *discard) Header() http.Header         { return w.header }
func (w *discard) WriteHeader(status int)      { w.status = status }
func (w *discard) Write(p []byte) (int, error) { return len(p), nil }

// A sender reuses one request and one response, so that only the middleware is timed.
type sender struct {
	r   *http.Request
	w   discard
	key [1]string
}

func newSender() *sender {
	s := &sender{r: httptest.NewRequest(http.MethodGet, "/", nil), w: discard{header: http.Header{}}}
	s.r.Header["X-Api-Key"] = s.key[:]
	return s
}

// send reports whether the request was limited, and admitted.
func (s *sender) send(handler http.Handler, from caller, path string) bool {
	clear(s.w.header)
	s.r.RemoteAddr, s.key[0], s.r.URL.Path = from.peer, from.key, path
	handler.ServeHTTP(&s.w, s.r)
	return s.w.status == http.StatusOK && len(s.w.header) >= 3
}

// timeRequests draws callers at random. Each keeps to one of paths, so that the store holds as many keys as there are callers.
func timeRequests(b *testing.B, handler http.Handler, from []caller, paths []string, goroutines int) {
	b.ReportAllocs()
	b.ResetTimer()
	var running sync.WaitGroup
	for range goroutines {
		running.Go(func() {
			s := newSender()
			for range b.N / goroutines {
				if i := rand.N(len(from)); !s.send(handler, from[i], paths[i%len(paths)]) {
					b.Errorf("status %d, with the headers %v", s.w.status, s.w.header)
					return
				}
			}
		})
	}
	running.Wait()
}

// BenchmarkBesideHttprate sets 50 rules, with plans and API keys, beside one limit by address.
func BenchmarkBesideHttprate(b *testing.B) {
	rules, paths := routes(50)
	for _, keys := range []int{1, 10_000} {
		from := callers(keys)
		ours, theirs := open(b, rules, from), httprate.LimitByIP(plenty, time.Minute)(served) //nolint:staticcheck // its plainest and fastest form
		for _, goroutines := range []int{1, 2} {
			b.Run(fmt.Sprintf("keys=%d,goroutines=%d", keys, goroutines), func(b *testing.B) {
				b.Run("flyball", func(b *testing.B) { timeRequests(b, ours, from, paths, goroutines) })
				b.Run("httprate", func(b *testing.B) { timeRequests(b, theirs, from, paths, goroutines) })
			})
		}
	}
}

// BenchmarkRules spreads the requests of 10,000 clients over all the rules.
func BenchmarkRules(b *testing.B) {
	from := callers(10_000)
	for _, n := range []int{10, 10_000} {
		rules, paths := routes(n)
		handler := open(b, rules, from)
		b.Run(fmt.Sprint("rules=", n), func(b *testing.B) { timeRequests(b, handler, from, paths, 1) })
	}
}

// BenchmarkAlgorithms times one rule by address: in memory with 2 callers, and on Redis with 64.
// The store starts empty, so a short run over a million keys meets mostly new ones.
func BenchmarkAlgorithms(b *testing.B) {
	all := callers(1_000_000)
	b.Run("memory", func(b *testing.B) { timeAlgorithms(b, "store: memory\nmax_keys: 2000000", all, 2) })
	b.Run("redis", func(b *testing.B) {
		timeAlgorithms(b, fmt.Sprintf("store: {redis: '%s', timeout: 30s}", redistest.Start(b).URL), all, 64)
	})
}

func timeAlgorithms(b *testing.B, store string, all []caller, goroutines int) {
	for _, algorithm := range []string{"token_bucket", "leaky_bucket", "fixed_window", "sliding_counter", "sliding_log"} {
		for _, keys := range []int{1, 10_000, 1_000_000} {
			b.Run(fmt.Sprintf("%s/keys=%d", algorithm, keys), func(b *testing.B) {
				rule := fmt.Sprintf("\nrules: [{name: api, match: [/v1/], limit: %d/min, algorithm: %s}]\n", plenty, algorithm)
				timeRequests(b, open(b, store+rule, nil), all[:keys], []string{"/v1/things/42"}, goroutines)
			})
		}
	}
}
