package gateway

import (
	"cmp"
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/flyball/flyball/internal/door/gateway/http1"
	"github.com/flyball/flyball/internal/sparselog"
)

// An Upstream describes a service behind the gateway.
type Upstream struct {
	URL          *url.URL    // It is http, https or h2c, whose path goes before each request's; or unix.
	TLS          *tls.Config // It is for https. Nil trusts the system's roots.
	PreserveHost bool        // The upstream is sent the client's Host, not the URL's.
	Timeout      time.Duration

	sockets *sockets
}

// address returns what to dial.
func (u Upstream) address() string {
	if u.URL.Scheme == "unix" {
		return u.URL.Path
	}
	port := "80"
	if u.URL.Scheme == "https" {
		port = "443"
	}
	return net.JoinHostPort(u.hostname(), cmp.Or(u.URL.Port(), port))
}

// hostname returns an international name in ASCII.
func (u Upstream) hostname() string {
	ascii, _ := httpguts.PunycodeHostPort(u.URL.Hostname())
	return cmp.Or(ascii, u.URL.Hostname())
}

// A Proxy forwards requests to one upstream.
type Proxy struct {
	name                   string
	scheme, host, basePath string
	preserveHost           bool

	// A WebSocket needs HTTP/1.1 whatever the URL says. gRPC needs HTTP/2, and may rightly send no header for hours.
	http1       http1.Client
	http2, grpc *http.Transport
	speaksHTTP2 atomic.Bool
	grpcSupport grpcSupport

	acceptsUsageOption atomic.Bool

	timeout   time.Duration
	usualWork atomic.Int64 // It is how many nanoseconds requests that hold slots take to be answered.

	log *sparselog.Log
}

// NewProxy returns a Proxy, which connects at its first request.
func NewProxy(upstream Upstream, log *slog.Logger) *Proxy {
	addr, isH2C := upstream.address(), upstream.URL.Scheme == "h2c"
	p := &Proxy{
		name:         nameOf(upstream.URL),
		scheme:       "http",
		host:         upstream.URL.Host,
		basePath:     strings.TrimSuffix(upstream.URL.EscapedPath(), "/"),
		preserveHost: upstream.PreserveHost,
		http2:        upstream.sockets.newTransport(addr, upstream.TLS, isH2C, upstream.Timeout),
		grpc:         upstream.sockets.newTransport(addr, upstream.TLS, true, 0),
		timeout:      upstream.Timeout,
		log:          sparselog.New(log.With("upstream", nameOf(upstream.URL))),
	}
	p.http1.Dial = func(ctx context.Context) (http1.Socket, error) { return upstream.sockets.dial(ctx, addr) }
	p.http1.Stray = func() { p.log.Warn("a connection was dropped", "error", "Unsolicited bytes followed a response") }
	p.http1.Timeout = upstream.Timeout
	p.speaksHTTP2.Store(isH2C)
	switch upstream.URL.Scheme {
	case "https":
		p.scheme, p.http1.TLS = "https", cmp.Or(upstream.TLS.Clone(), new(tls.Config))
		p.http1.TLS.ServerName = cmp.Or(p.http1.TLS.ServerName, upstream.hostname())
	case "unix":
		p.host, p.basePath = "localhost", ""
	}
	return p
}

// Close drops the idle connections, and disturbs no request.
func (p *Proxy) Close() {
	p.http1.Close()
	p.closeIdle()
}

func (p *Proxy) closeIdle() {
	p.http1.CloseIdle()
	p.http2.CloseIdleConnections()
	p.grpc.CloseIdleConnections()
}
