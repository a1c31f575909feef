package demo

import (
	"context"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

// A caller sends one request again and again.
type caller struct {
	client, plan string // They are empty for a caller without an API key.
	request      string // It is the method and the target.
	rate         shape
	from         func() string // It gives the caller's address, unless that is this machine's.
	polite       bool          // The caller waits once the headers say that nothing remains.

	served, refused atomic.Int64
}

// A shape gives the requests a second that a caller wants to send, some seconds into the demo.
type shape func(seconds float64) float64

func steady(rate float64) shape { return func(float64) float64 { return rate } }

func wave(low, high, period float64) shape {
	return func(seconds float64) float64 { return low + (high-low)*(1-math.Cos(2*math.Pi*seconds/period))/2 }
}

// bursts are silent for the first part of each period.
func bursts(rate, length, period float64) shape {
	return func(seconds float64) float64 {
		if math.Mod(seconds, period) < period-length {
			return 0
		}
		return rate
	}
}

// among returns addresses from a range that is reserved for documentation.
func among(network string, hosts int) func() string {
	return func() string { return fmt.Sprintf("%s.%d", network, 1+rand.IntN(hosts)) }
}

// crowd is the traffic that only the dashboard shows.
func crowd() []*caller {
	return []*caller{
		{client: "acme", plan: "pro", request: "GET /v1/orders", rate: wave(10, 40, 45)},
		{client: "globex", plan: "pro", request: "GET /v1/search?q=gears", rate: wave(3, 18, 30)},
		{client: "nightly-sync", plan: "free", request: "GET /v1/orders", rate: bursts(25, 6, 35)},
		{request: "GET /v1/hello", rate: steady(3), from: among("192.0.2", 200)},
		{request: "POST /login?password=" + password, rate: steady(1), from: among("198.51.100", 200)},
		{request: "POST /login?password=123456", rate: bursts(45, 12, 25), from: among("203.0.113", 3)},
	}
}

func (c *caller) key() string { return "demo-" + c.client }

func (c *caller) run(ctx context.Context, client *http.Client, gateway string) {
	for start := time.Now(); ; {
		pause := time.Second
		if rate := c.rate(time.Since(start).Seconds()); rate > 0 {
			pause = max(c.send(ctx, client, gateway), time.Duration(float64(time.Second)/rate))
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

// send returns how long the caller chooses to wait, given the response.
func (c *caller) send(ctx context.Context, client *http.Client, gateway string) time.Duration {
	method, target, _ := strings.Cut(c.request, " ")
	request, err := http.NewRequestWithContext(ctx, method, gateway+target, nil)
	if err != nil {
		return 0
	}
	if c.client != "" {
		request.Header.Set("X-API-Key", c.key())
	}
	if c.from != nil {
		request.Header.Set("X-Forwarded-For", c.from())
	}
	response, err := client.Do(request)
	if err != nil {
		return 0
	}
	defer response.Body.Close()
	_, _ = io.Copy(io.Discard, response.Body)
	switch response.StatusCode {
	case http.StatusOK:
		c.served.Add(1)
	case http.StatusTooManyRequests:
		c.refused.Add(1)
	}
	if !c.polite || response.Header.Get("RateLimit-Remaining") != "0" {
		return 0
	}
	reset, _ := strconv.Atoi(response.Header.Get("RateLimit-Reset"))
	return time.Duration(reset) * time.Second
}
