package webhook

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"
	"time"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/internal/observe"
	"github.com/flyball/flyball/internal/testenv"
)

type label string

func (l label) Label(int) string { return string(l) }

// spentBy returns the event of a request that has used up the quota of key.
func spentBy(key, client string, resets time.Time) *observe.Event {
	return &observe.Event{Client: client, Labels: label(key), Charges: []observe.Charge{{
		Rule: "daily", Key: key, Notify: []int{100},
		Period:   observe.Period{Start: resets.Add(-24 * time.Hour), End: resets},
		Standing: observe.Standing{Used: 10, Limit: 10, ResetsAt: resets},
	}}}
}

func TestAFullQueueKeepsRoomForClientsAndPutsOffTheRest(t *testing.T) {
	thawed := make(chan struct{})
	endpoint := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { <-thawed }))
	defer endpoint.Close()
	s := Start(Endpoint{URL: endpoint.URL, Key: []byte("key")}, flyball.New(flyball.Config{}), slog.New(slog.DiscardHandler))
	defer s.Close()
	resets := time.Now().Add(time.Hour)
	expect := func(when string, queued int64, dropped uint64) {
		if s.queued.Load() != queued || s.dropped.Load() != dropped {
			t.Errorf("%s: %d wait and %d were put off, want %d and %d", when, s.queued.Load(), s.dropped.Load(), queued, dropped)
		}
	}

	for i := range maxQueued {
		s.Observe(spentBy("stranger "+strconv.Itoa(i), "", resets))
	}
	expect("after a flood of strangers", maxQueued/2, maxQueued/2)
	for i := range maxQueued / 2 {
		s.Observe(spentBy("client "+strconv.Itoa(i), "known", resets))
	}
	s.Observe(spentBy("client 0", "known", resets))
	expect("after as many clients", maxQueued, maxQueued/2)
	s.Observe(spentBy("last", "known", resets))
	expect("after one more", maxQueued, maxQueued/2+1)

	close(thawed)
	testenv.Eventually(t, "room in the queue", func() bool { return s.queued.Load() < maxQueued })
	s.Observe(spentBy("last", "known", resets))
	testenv.Eventually(t, "each message to go once", func() bool { return s.queued.Load() == 0 && s.sent.Load() == maxQueued+1 })
}
