package gateway

import (
	"cmp"
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"sync"
	"sync/atomic"
	"time"

	"github.com/flyball/flyball/internal/door/gateway/http1"
)

// newTransport returns a transport to addr that changes nothing in what it carries, and ignores HTTP_PROXY.
// With onlyHTTP2 it speaks that even without TLS. A timeout of 0 means none.
func (s *sockets) newTransport(addr string, tlsConfig *tls.Config, onlyHTTP2 bool, timeout time.Duration) *http.Transport {
	t := &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			socket, err := s.dial(ctx, addr)
			if err != nil || timeout == 0 {
				return socket, err
			}
			return impatientConn{socket, timeout}, nil
		},
		TLSClientConfig:        tlsConfig.Clone(),
		TLSHandshakeTimeout:    http1.ConnectTimeout,
		Protocols:              new(http.Protocols),
		HTTP2:                  &http.HTTP2Config{SendPingTimeout: 5 * time.Minute}, // gRPC servers punish more frequent pings.
		DisableCompression:     true,
		MaxIdleConnsPerHost:    http1.MaxIdleConns,
		IdleConnTimeout:        http1.IdleTimeout,
		MaxResponseHeaderBytes: http1.MaxHeaderBytes,
		ResponseHeaderTimeout:  timeout,
		ExpectContinueTimeout:  http1.ContinueTimeout,
	}
	t.Protocols.SetHTTP1(!onlyHTTP2)
	t.Protocols.SetHTTP2(true)
	t.Protocols.SetUnencryptedHTTP2(onlyHTTP2)
	return t
}

// An impatientConn gives up on an upstream that stops reading, which ResponseHeaderTimeout never notices.
type impatientConn struct {
	net.Conn
	timeout time.Duration
}

func (c impatientConn) Write(p []byte) (int, error) {
	_ = c.SetWriteDeadline(time.Now().Add(c.timeout))
	return c.Conn.Write(p)
}

// sendOver sends the request through net/http, which is how an upstream that speaks HTTP/2 is reached.
func (x *exchange) sendOver(ctx context.Context, transport *http.Transport) (*http.Response, error) {
	var mu sync.Mutex // Interim responses come on another goroutine, even after RoundTrip has returned.
	waiting := true
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GetConn: func(string) { x.reached = false },
		GotConn: func(httptrace.GotConnInfo) { x.reached, x.sent = true, time.Now() },
		Got1xxResponse: func(status int, header textproto.MIMEHeader) error {
			mu.Lock()
			defer mu.Unlock()
			if waiting {
				x.Interim(status, http.Header(header))
			}
			return nil
		},
	})
	response, err := transport.RoundTrip(x.asNetHTTP().WithContext(ctx))
	mu.Lock()
	defer mu.Unlock()
	waiting = false
	switch {
	case err != nil && x.reached && x.caller.HoldsSlots:
		x.awaitUpstream = x.awaitUsualWork
	case err == nil && x.out.Body != nil:
		response.Body = unawaitedBody{response.Body}
	}
	return response, err
}

func (x *exchange) asNetHTTP() *http.Request {
	out, target := &x.out, x.proxy.targetOf(x.in, x.out.Host)
	r := &http.Request{Method: out.Method, URL: &target, Host: out.Host, ContentLength: out.Length, Trailer: out.Trailer}
	r.ProtoMajor, r.ProtoMinor = 1, 1 // Otherwise net/http would not heed Expect.
	r.Header = make(http.Header, len(out.Header)+1)
	for _, field := range out.Header {
		r.Header[field.Name] = append(r.Header[field.Name], field.Value)
	}
	if r.Header["User-Agent"] == nil {
		r.Header["User-Agent"] = []string{""} // Otherwise net/http would send its own.
	}
	if out.Body != nil {
		r.Body = &lentBody{Reader: out.Body}
	}
	return r
}

// A lentBody leaves closing to the server, since that may wait for the client.
type lentBody struct {
	io.Reader
	closed atomic.Bool
}

func (b *lentBody) Read(p []byte) (int, error) {
	if b.closed.Load() {
		return 0, http.ErrBodyReadAfterClose
	}
	return b.Reader.Read(p)
}

func (b *lentBody) Close() error {
	b.closed.Store(true)
	return nil
}

// An unawaitedBody closes in the background. HTTP/2 would wait there for the client's next bytes,
// while the client waits for the end of the response.
type unawaitedBody struct{ io.ReadCloser }

func (b unawaitedBody) Close() error {
	go func() { _ = b.ReadCloser.Close() }()
	return nil
}

// unknownWork stands for the time that an upstream usually takes, until it has answered once.
const unknownWork = 5 * time.Second

// noteWork learns how long requests that hold slots take, because HTTP/2 does not show when a cancelled one's work ends.
func (p *Proxy) noteWork(took time.Duration) {
	usual := cmp.Or(p.usualWork.Load(), int64(took))
	p.usualWork.Store(usual + (int64(took)-usual)/8)
}

func (x *exchange) awaitUsualWork() {
	usual := cmp.Or(time.Duration(x.proxy.usualWork.Load()), unknownWork)
	time.Sleep(min(usual-time.Since(x.sent), x.proxy.timeout))
}
