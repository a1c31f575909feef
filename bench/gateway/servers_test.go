package gateway

import (
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/flyball/flyball/bench/internal/load"
	"github.com/flyball/flyball/internal/testenv"
	"github.com/flyball/flyball/internal/testenv/e2e"
)

// flyballWith takes any further fields of the rule, each after a comma.
func flyballWith(algorithm, more string) starter {
	return func(t testing.TB, s setting) (string, *testenv.Process) {
		limit := "100000000000/min"
		switch {
		case s.outcome == load.Refused && algorithm == "leaky_bucket":
			limit = "1/23h, queue: 0"
		case s.outcome == load.Refused:
			limit = "1/23h"
		case algorithm == "token_bucket":
			limit = "1/s, burst: 100000000"
		}
		gateway, store := fmt.Sprintf("upstream: %q", s.upstream.url()), "memory"
		if s.upstream.ca != "" {
			gateway += fmt.Sprintf(", upstream_ca: %q", s.upstream.ca)
		}
		if s.redis != nil { // The long timeout keeps every decision in Redis.
			store = fmt.Sprintf("{redis: %q, timeout: 10s}", s.redis.URL)
		}
		server := e2e.ServePolicy(t, fmt.Sprintf(`gateway: {listen: "127.0.0.1:0", %s}
store: %s
rules: [{name: api, key: "header:X-Key", per_address: off, algorithm: %s, limit: %s%s}]
`, gateway, store, algorithm, limit, more))
		return server.Gateway, server.Process
	}
}

const (
	usualHeap = "GOGC=100"
	roomyHeap = "GOGC=800" // At least as much garbage gathers as flyball allows by itself.
)

// traefikWith runs Traefik with its fast proxy, which takes an https upstream only if HTTP/2 is disabled.
func traefikWith(heap string, flags ...string) starter {
	return func(t testing.TB, s setting) (string, *testenv.Process) {
		limit := "average: 1, period: 1s, burst: 100000000"
		if s.outcome == load.Refused {
			limit = "average: 1, period: 23h, burst: 1"
		}
		if s.redis != nil {
			limit += fmt.Sprintf(", redis: {endpoints: [%q], poolSize: 64, minIdleConns: 64}", s.redis.Addr)
		}
		transport := "disableHTTP2: true, maxIdleConnsPerHost: 1024"
		if s.upstream.ca != "" {
			transport += fmt.Sprintf(", rootCAs: [%q]", s.upstream.ca)
		}
		addr, file := testenv.FreeAddr(t), filepath.Join(t.TempDir(), "routes.yaml")
		e2e.WriteFile(t, file, fmt.Sprintf(`http:
  routers:
    api: {rule: "PathPrefix(\"/\")", service: api, middlewares: [limit]}
    ready: {rule: "Path(\"/ready\")", priority: 1000, service: api}
  middlewares:
    limit: {rateLimit: {%s, sourceCriterion: {requestHeaderName: X-Key}}}
  serversTransports:
    tuned: {%s}
  services:
    api: {loadBalancer: {serversTransport: tuned, servers: [{url: %q}]}}
`, limit, transport, s.upstream.url()))
		cmd := exec.Command(testenv.Program(t, "traefik"), "--experimental.fastproxy=true", "--providers.file.filename="+file,
			"--entrypoints.web.address="+addr, "--entrypoints.web.transport.lifecycle.gracetimeout=1ms",
			"--global.checknewversion=false", "--global.sendanonymoususage=false")
		cmd.Args = append(cmd.Args, flags...)
		cmd.Env = append(os.Environ(), heap)
		process := testenv.Start(t, cmd)
		testenv.WaitForListener(t, addr)
		testenv.Eventually(t, "Traefik's routes", func() bool { return e2e.Get(t, "http://"+addr+"/ready").Status == http.StatusOK })
		return addr, process
	}
}

func startNginx(t testing.TB, s setting) (string, *testenv.Process) {
	rate, burst := "1r/s", "burst=100000000 nodelay"
	if s.outcome == load.Refused {
		rate, burst = "1r/m", ""
	}
	return load.Nginx(t, "auto",
		fmt.Sprintf("limit_req_zone $http_x_key zone=keys:256m rate=%s; upstream api { server %s; keepalive 128; keepalive_requests 1000000000; }", rate, s.upstream.addr),
		fmt.Sprintf(`limit_req zone=keys %s; limit_req_status 429; proxy_pass %s://api; proxy_http_version 1.1; proxy_set_header Connection "";
			proxy_ssl_protocols TLSv1.3; proxy_request_buffering off;
			proxy_set_header X-Forwarded-For $remote_addr;`, burst, s.upstream.scheme))
}

// bareVariable makes the test binary a server that limits nothing: the floor for anything on net/http.
const bareVariable = "FLYBALL_BENCH_BARE"

// The variable says how it refuses.
const (
	statusOnly = "status"
	inFull     = "full" // It sends headers and a body like flyball's.
)

func bareWith(refusal string) starter {
	return func(t testing.TB, s setting) (string, *testenv.Process) {
		addr := testenv.FreeAddr(t)
		cmd := exec.Command(os.Args[0], addr, s.upstream.url())
		if s.outcome == load.Refused {
			cmd.Args[2] = ""
		}
		cmd.Env = append(os.Environ(), bareVariable+"="+refusal, roomyHeap, "SSL_CERT_FILE="+s.upstream.ca)
		process := testenv.Start(t, cmd)
		testenv.WaitForListener(t, addr)
		return addr, process
	}
}

var (
	fullHeader = http.Header{
		"Ratelimit-Limit": {"1"}, "Ratelimit-Remaining": {"0"}, "Ratelimit-Reset": {"82800"},
		"Retry-After": {"82800"}, "X-Should-Retry": {"false"}, "Content-Type": {"application/json"},
	}
	fullBody = []byte(`{"error":"rate_limit_exceeded","message":"Too many requests. Retry in 82800s.","rule":"api"}` + "\n")
)

func refuseInFull(w http.ResponseWriter, _ *http.Request) {
	maps.Copy(w.Header(), fullHeader)
	w.WriteHeader(http.StatusTooManyRequests)
	_, _ = w.Write(fullBody)
}

// serveBare is a ReverseProxy with its pools sized or, without an upstream, a handler that always refuses.
func serveBare(addr, upstream string) {
	target, _ := url.Parse(upstream)
	var handler http.Handler = &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			r.SetXForwarded()
		},
		Transport:  &http.Transport{MaxIdleConnsPerHost: 1024, DisableCompression: true},
		BufferPool: &bufferPool{sync.Pool{New: func() any { return new([32 << 10]byte) }}},
		ErrorLog:   log.New(io.Discard, "", 0),
	}
	if upstream == "" {
		handler = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTooManyRequests) })
	}
	if upstream == "" && os.Getenv(bareVariable) == inFull {
		handler = http.HandlerFunc(refuseInFull)
	}
	log.Fatal(http.ListenAndServe(addr, handler))
}

type bufferPool struct{ pool sync.Pool }

func (p *bufferPool) Get() []byte  { return p.pool.Get().(*[32 << 10]byte)[:] }
func (p *bufferPool) Put(b []byte) { p.pool.Put((*[32 << 10]byte)(b)) }
