package soak

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/flyball/flyball/internal/testenv/e2e"
)

// The customers read each answer to its end, so they must pay exactly what they were served.
var customers = []string{"ann", "bob", "cy"}

const (
	quitter      = "quitter"  // This client hangs up.
	callerHeader = "X-Caller" // It tells the upstreams whom they serve.
	chatPath     = "/llm/v1/chat/completions"
	jsonType     = "Content-Type: application/json"
)

// traffic sends the load, and counts the answers.
type traffic struct {
	b                            *testing.B
	requests, hotAdmitted, wrong atomic.Int64
	pause                        sync.RWMutex
}

// call sends one request after another until ctx ends. Each is drawn from the mix.
func (t *traffic) call(ctx context.Context, gateway *e2e.Server) {
	mix := []func(*e2e.Server){t.hot, t.hot, t.order, t.order, t.order, t.logIn, t.buy, t.buy, t.hangUp}
	for ctx.Err() == nil {
		mix[rand.IntN(len(mix))](gateway)
		time.Sleep(10 * time.Millisecond)
	}
}

// withoutCustomers runs f while no customer's request is in flight.
func (t *traffic) withoutCustomers(f func()) {
	t.pause.Lock()
	defer t.pause.Unlock()
	f()
}

func (t *traffic) want(what string, got e2e.Response, statuses ...int) {
	t.requests.Add(1)
	if !slices.Contains(statuses, got.Status) && t.wrong.Add(1) <= 5 {
		t.b.Errorf("%s at %s: %d %s", what, time.Now().Format(time.TimeOnly), got.Status, got.Body)
	}
}

func newAddress() string {
	return fmt.Sprintf("X-Forwarded-For: 2001:db8:%x:%x::1", rand.Uint32()>>16, rand.Uint32()>>16)
}

func chatBody(stream bool) string {
	return fmt.Sprintf(`{"model":"mock","stream":%t,"messages":[{"role":"user","content":"Hello?"}]}`, stream)
}

func (t *traffic) hot(gateway *e2e.Server) {
	got := e2e.Get(t.b, gateway.URL("/hot"), newAddress())
	t.want("the hot key", got, http.StatusOK, http.StatusTooManyRequests)
	if got.Status == http.StatusOK {
		t.hotAdmitted.Add(1)
	}
}

func (t *traffic) order(gateway *e2e.Server) {
	t.want("an order", e2e.Get(t.b, gateway.URL("/v1/orders"), newAddress()), http.StatusOK)
}

func (t *traffic) logIn(gateway *e2e.Server) {
	body := fmt.Sprintf(`{"username":"%x","padding":%q}`, rand.Uint64(), strings.Repeat("a", rand.IntN(16<<10)))
	t.want("a login", e2e.Do(t.b, http.MethodPost, gateway.URL("/login"), body, newAddress(), jsonType), http.StatusOK)
}

func (t *traffic) buy(gateway *e2e.Server) {
	if !t.pause.TryRLock() {
		return
	}
	defer t.pause.RUnlock()
	name := customers[rand.IntN(len(customers))]
	headers := []string{"X-API-Key: " + name, callerHeader + ": " + name, jsonType}
	switch draw := rand.IntN(200); {
	case draw == 0: // A caller may ask for its usage only twice a second.
		t.want("the usage", e2e.Get(t.b, gateway.URL("/rate_limit"), headers...), http.StatusOK)
	case draw < 50:
		t.want("the feed", e2e.Get(t.b, gateway.URL("/feed"), headers...), http.StatusOK)
	case draw < 130:
		items := "[0" + strings.Repeat(",0", rand.IntN(10)) + "]"
		t.want("a batch", e2e.Do(t.b, http.MethodPost, gateway.URL("/rpc"), items, headers...), http.StatusOK)
	default:
		t.want("a chat", e2e.Do(t.b, http.MethodPost, gateway.URL(chatPath), chatBody(draw%2 == 0), headers...), http.StatusOK)
	}
}

// hangUp leaves either in the middle of a stream, or while it holds a slot and has no answer yet.
func (t *traffic) hangUp(gateway *e2e.Server) {
	path, patience, statuses := chatPath, time.Minute, []int{http.StatusOK}
	if rand.IntN(2) == 0 {
		path, patience, statuses = "/slow", 10*time.Millisecond, []int{http.StatusOK, http.StatusTooManyRequests}
	}
	ctx, cancel := context.WithTimeout(t.b.Context(), patience)
	defer cancel()
	request, _ := http.NewRequestWithContext(ctx, http.MethodPost, gateway.URL(path), strings.NewReader(chatBody(true)))
	request.Header = http.Header{"X-Api-Key": {quitter}, callerHeader: {quitter}, "Content-Type": {"application/json"}}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		if path == chatPath || ctx.Err() == nil {
			t.want("a hang-up", e2e.Response{Body: err.Error()})
		}
		return
	}
	defer response.Body.Close()
	start, _ := io.ReadAll(io.LimitReader(response.Body, 80))
	t.want("a hang-up", e2e.Response{Status: response.StatusCode, Body: string(start)}, statuses...)
}
