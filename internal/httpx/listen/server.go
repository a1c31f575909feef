// Package listen serves HTTP in a way that can face the internet.
package listen

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/flyball/flyball/internal/httpx"
	"github.com/flyball/flyball/internal/httpx/conns"
	"github.com/flyball/flyball/internal/sparselog"
)

// MaxHeaderBytes bounds a request's line and header together.
const MaxHeaderBytes = 64 << 10

// maxFrameBytes is the least that HTTP/2 allows. Each connection keeps a buffer for the largest frame that it has read.
const maxFrameBytes = 16 << 10

// cleanupTime is how long cancelled handlers get to settle and release what they charged.
const cleanupTime = 2 * time.Second

// A Handler answers a request of a Server.
type Handler func(*httpx.Writer, *http.Request)

// Plain returns the Handler for one that needs no more than an http.ResponseWriter.
func Plain(handler http.Handler) Handler {
	return func(w *httpx.Writer, r *http.Request) { handler.ServeHTTP(w, r) }
}

// A Server serves HTTP/1 and HTTP/2, with or without TLS, and drops clients that stall.
type Server struct {
	http     *http.Server
	handler  Handler
	timeouts Timeouts

	cancelRequests context.CancelFunc
	inFlight       atomic.Int64 // unlike http.Server, it counts WebSockets
	unused         sync.Map     // of net.Conn that have yet to bring a request
}

// NewServer returns a Server for handler. tlsConfig is nil for plain HTTP.
func NewServer(handler Handler, tlsConfig *tls.Config, timeouts Timeouts, log *slog.Logger) *Server {
	requests, cancel := context.WithCancel(context.Background())
	s := &Server{handler: handler, timeouts: timeouts.WithDefaults(), cancelRequests: cancel}
	s.http = &http.Server{
		Handler:   http.HandlerFunc(s.serve),
		TLSConfig: tlsConfig,
		Protocols: new(http.Protocols),
		HTTP2: &http.HTTP2Config{
			WriteByteTimeout: s.timeouts.Write, MaxReadFrameSize: maxFrameBytes,
			MaxReceiveBufferPerStream: conns.StreamWindow, MaxReceiveBufferPerConnection: conns.ConnWindow,
		},
		ReadHeaderTimeout: s.timeouts.Header,
		IdleTimeout:       s.timeouts.Idle,
		MaxHeaderBytes:    MaxHeaderBytes,
		ErrorLog:          sparselog.New(log).ForNetHTTP(),
		BaseContext:       func(net.Listener) context.Context { return requests },
		ConnContext:       attach,
		ConnState:         s.track,
	}
	s.http.Protocols.SetHTTP1(true)
	s.http.Protocols.SetHTTP2(true)
	s.http.Protocols.SetUnencryptedHTTP2(true)
	s.http.RegisterOnShutdown(s.closeUnused)
	return s
}

// Serve accepts connections until Shutdown, and then returns nil.
func (s *Server) Serve(listener net.Listener) (err error) {
	if s.http.TLSConfig != nil {
		err = s.http.ServeTLS(listener, "", "")
	} else {
		err = s.http.Serve(listener)
	}
	if errors.Is(err, http.ErrServerClosed) {
		return nil
	}
	return err
}

// Shutdown stops accepting, and lets requests finish until ctx ends. Then it cuts the rest, and WebSockets.
func (s *Server) Shutdown(ctx context.Context) error {
	err := s.http.Shutdown(ctx)
	s.cancelRequests()
	_ = s.http.Close()
	for deadline := time.Now().Add(cleanupTime); s.inFlight.Load() > 0 && time.Now().Before(deadline); {
		time.Sleep(5 * time.Millisecond)
	}
	return err
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	s.inFlight.Add(1)
	defer s.inFlight.Add(-1)
	ctx := r.Context()
	if conn, ok := ctx.Value(connKey{}).(*conns.Conn); ok {
		visit := conn.Begin(w, r)
		defer visit.End()
		ctx = visit
	}
	httpx.ServePaced(w, r.WithContext(ctx), s.timeouts.Body, s.timeouts.Write, s.handler)
}

type connKey struct{}

// attach lets requests find their connection, if the listener is that of a [conns.Table].
func attach(ctx context.Context, socket net.Conn) context.Context {
	conn := conns.Of(socket)
	if conn == nil {
		return ctx
	}
	conn.CarryHTTP()
	return context.WithValue(ctx, connKey{}, conn)
}

func (s *Server) track(conn net.Conn, state http.ConnState) {
	switch state {
	case http.StateIdle:
		if resting := conns.Of(conn); resting != nil {
			resting.Rest()
		}
	case http.StateNew:
		s.unused.Store(conn, nil)
	case http.StateActive, http.StateClosed:
		s.unused.Delete(conn)
	}
}

// closeUnused spares a shutdown the five seconds that http.Server waits for such connections, whose requests it would drop.
func (s *Server) closeUnused() {
	for conn := range s.unused.Range {
		_ = conn.(net.Conn).Close()
	}
}
