package gateway

import (
	"log/slog"
	"testing"
	"time"

	"github.com/flyball/flyball/internal/rules/config"
)

func TestCallsToAnLLMGetLongerUnlessThePolicySetsTheTimeout(t *testing.T) {
	all := new(upstreams)
	for _, c := range []struct {
		timeouts   string
		usual, llm time.Duration
	}{{"{}", time.Minute, 10 * time.Minute}, {"{upstream: 1m}", time.Minute, time.Minute}} {
		file, err := config.Parse("", []byte(`{gateway: {listen: ":0", upstream: "http://api.example", timeouts: `+c.timeouts+`}, rules: []}`))
		if err == nil {
			all, err = newUpstreams(file, all, new(sockets), slog.Default())
		}
		if err != nil {
			t.Fatal(err)
		}
		usual, llm := all.fallback.proxyFor(Caller{}), all.fallback.proxyFor(Caller{callsLLM: true})
		if usual.http1.Timeout != c.usual || llm.http1.Timeout != c.llm || llm.http2.ResponseHeaderTimeout != c.llm {
			t.Errorf("%s: got %v and %v", c.timeouts, usual.timeout, llm.timeout)
		}
	}
}
