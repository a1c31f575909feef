package e2e_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"syscall"
	"testing"

	"github.com/flyball/flyball/internal/testenv/e2e"
	"github.com/flyball/flyball/internal/testenv/redistest"
)

func TestARestartWhileRedisIsAwayLosesNoCharge(t *testing.T) {
	app := httptest.NewServer(http.HandlerFunc(describeToApplication))
	defer app.Close()
	redis := redistest.Start(t)
	server := e2e.ServePolicy(t, fmt.Sprintf(`
gateway: {listen: "127.0.0.1:0", upstream: %q, timeouts: {drain: 0s}}
store: {redis: %q, timeout: 10s}
rules: [{name: monthly, limit: 1000/month}]`, app.URL, redis.URL))
	redis.Kill()
	for range 7 {
		e2e.Get(t, server.URL("/"))
	}
	if err := server.Stop(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	redis.Restart()
	if left := e2e.Get(t, server.Again(t).URL("/")).Header.Get("RateLimit-Remaining"); left != "992" {
		t.Errorf("%s are left, want 992", left)
	}
}
