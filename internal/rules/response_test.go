package rules_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/internal/rules"
	"github.com/flyball/flyball/internal/testenv"
)

const peer = "192.0.2.1" // of httptest's requests

// answerWithStatus answers /401 with 401.
func answerWithStatus(w http.ResponseWriter, r *http.Request, _ *rules.Outcome) {
	if status, err := strconv.Atoi(r.URL.Path[1:]); err == nil {
		w.WriteHeader(status)
	}
}

// abandon sends a request whose client leaves when the handler calls hangUp, and survives the handler's panic.
func (s *site) abandon(handler func(w http.ResponseWriter, hangUp func())) {
	ctx, hangUp := context.WithCancel(s.Context())
	defer hangUp()
	defer func() { _ = recover() }()
	s.Serve(httptest.NewRecorder(), request("GET /").WithContext(ctx), s.door, func(w http.ResponseWriter, _ *http.Request, _ *rules.Outcome) {
		handler(w, hangUp)
	})
}

// atOnce sends requests whose handlers end only when all have been decided, and returns how many were admitted.
func (s *site) atOnce(n int, handler rules.Handler) int {
	var decided, done sync.WaitGroup
	var admitted atomic.Int64
	decided.Add(n)
	s.observe = func(*rules.Outcome) { decided.Done() }
	s.handler = func(w http.ResponseWriter, r *http.Request, o *rules.Outcome) {
		admitted.Add(1)
		decided.Wait()
		handler(w, r, o)
	}
	for range n {
		done.Go(func() { s.send("GET /401") })
	}
	done.Wait()
	s.observe, s.handler = nil, handler
	return int(admitted.Load())
}

func TestCount(t *testing.T) {
	const policy = `rules: [{name: logins, limit: 5/min, algorithm: sliding_log, count: [401, header:X-Failed]}]`
	onEachStore(t, policy, func(s *site) {
		s.handler = answerWithStatus
		s.admits(20, 20, "GET /")
		s.admits(20, 20, "GET /500")
		s.admits(2, 2, "GET /401")
		s.handler = func(w http.ResponseWriter, _ *http.Request, _ *rules.Outcome) {
			w.Header().Set("X-Failed", "1")
		}
		s.admits(3, 9, "GET /")
	})
	onEachStore(t, policy, func(s *site) {
		equal(s, "parallel attempts", s.atOnce(40, answerWithStatus), 5)
	})
	onEachStore(t, policy, func(s *site) {
		s.abandon(func(w http.ResponseWriter, hangUp func()) { hangUp(); w.WriteHeader(http.StatusBadGateway) })
		s.abandon(func(_ http.ResponseWriter, hangUp func()) { hangUp() })
		s.abandon(func(http.ResponseWriter, func()) { panic(http.ErrAbortHandler) })
		s.handler = func(w http.ResponseWriter, _ *http.Request, o *rules.Outcome) {
			o.KeepGuess()
			w.WriteHeader(http.StatusGatewayTimeout)
		}
		s.send("GET /")
		equal(s, "left after four attempts with no answer", s.standing(peer, "logins").Remaining, 1)
	})
}

func TestSettle(t *testing.T) {
	for source, respond := range map[string]func(w http.ResponseWriter, cost int){
		"header:X-Cost": func(w http.ResponseWriter, cost int) {
			w.Header().Set("X-Cost", strconv.Itoa(cost))
			w.WriteHeader(http.StatusOK)
		},
		"trailer:X-Cost": func(w http.ResponseWriter, cost int) {
			w.WriteHeader(http.StatusOK)
			w.Header().Set(http.TrailerPrefix+"X-Cost", strconv.Itoa(cost))
		},
		"bytes": func(w http.ResponseWriter, cost int) { _, _ = io.Copy(w, strings.NewReader(strings.Repeat("x", cost))) },
		"json:usage.total": func(w http.ResponseWriter, cost int) {
			fmt.Fprintf(w, "data: {\"usage\":null}\n\ndata: {\"usage\":{\"total\":%d}}\n\ndata: [DONE]\n\n", cost)
		},
	} {
		t.Run(source, func(t *testing.T) {
			onEachStore(t, `rules: [{name: tokens, limit: 100/min, cost: 60, settle: "`+source+`"}]`, func(s *site) {
				left := func(what string, want int64) {
					s.Helper()
					equal(s, what, s.standing(peer, "tokens").Remaining, want)
					s.wait(time.Hour)
				}
				equal(s, "parallel guesses", s.atOnce(5, func(w http.ResponseWriter, _ *http.Request, _ *rules.Outcome) { respond(w, 20) }), 1)
				left("after a refund", 80)
				s.abandon(func(w http.ResponseWriter, hangUp func()) { respond(w, 20); hangUp() })
				left("after a hang-up", 40)
				s.abandon(func(w http.ResponseWriter, _ func()) { respond(w, 90); panic(http.ErrAbortHandler) })
				left("after a hang-up past the guess", 10)
				s.handler = func(_ http.ResponseWriter, _ *http.Request, o *rules.Outcome) { o.Unserved() }
				s.send("GET /")
				left("after being shed", 100)
				s.handler = func(w http.ResponseWriter, _ *http.Request, _ *rules.Outcome) { respond(w, 340) }
				s.send("GET /")
				s.send("GET /").is(429, "Retry-After: 180")
			})
		})
	}
}

func TestSettleKeepsTheGuessWithoutAFigure(t *testing.T) {
	onEachStore(t, `rules: [{name: tokens, key: header:X-Team, limit: 100/min, cost: 10, settle: header:X-Cost}]`, func(s *site) {
		s.handler = func(w http.ResponseWriter, r *http.Request, _ *rules.Outcome) {
			w.Header()["X-Cost"] = r.Header["X-Cost"]
		}
		for _, figure := range []string{"Other: 1", "X-Cost: -5", "X-Cost: many", "X-Cost: 1"} {
			s.send("GET /", "X-Team: a", figure)
		}
		equal(s, "the team's", s.standing("a", "tokens").Remaining, 69)
		equal(s, "the address's", s.standing(peer, "tokens/address").Remaining, 969)
	})
}

func TestAWatchedResponseStreamsAndHijacks(t *testing.T) {
	s := newSite(t, flyball.Config{}, `rules: [{name: api, limit: 9/min, count: 200, settle: json:n}]`)
	seen := make(chan struct{})
	s.handler = func(w http.ResponseWriter, r *http.Request, _ *rules.Outcome) {
		if r.Header.Get("Upgrade") != "" {
			conn, _, err := w.(http.Hijacker).Hijack()
			s.must(err)
			_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
			s.must(conn.Close())
			return
		}
		_, _ = io.WriteString(w, "data: {}\n\n")
		w.(http.Flusher).Flush()
		<-seen
		_, _ = io.WriteString(w, "data: {\"n\":4}\n\n")
	}
	server := httptest.NewServer(s)
	defer server.Close()
	r, err := http.NewRequest(http.MethodGet, server.URL, nil)
	s.must(err)
	stream, err := server.Client().Do(r)
	s.must(err)
	defer stream.Body.Close()
	body := bufio.NewReader(stream.Body)
	_, err = body.ReadString('\n')
	s.must(err)
	close(seen)
	_, err = io.Copy(io.Discard, body)
	s.must(err)

	r.Header.Set("Upgrade", "websocket")
	upgraded, err := server.Client().Do(r)
	s.must(err)
	defer upgraded.Body.Close()
	equal(t, "status", upgraded.StatusCode, http.StatusSwitchingProtocols)
	equal(t, "left", s.standing("127.0.0.1", "api").Remaining, 5)
}

func TestConcurrent(t *testing.T) {
	onEachStore(t, `rules: [{name: db, key: global, concurrent: 3}, {name: api, limit: 10/min}]`, func(s *site) {
		equal(s, "in flight", s.atOnce(20, answerWithStatus), 3)
		s.abandon(func(_ http.ResponseWriter, hangUp func()) { hangUp() })
		s.abandon(func(http.ResponseWriter, func()) { panic("bug") })
		s.admits(5, 9, "GET /")
		testenv.Eventually(s, "all places to be back", func() bool { return s.standing("", "db").Remaining == 3 })
	})
}
