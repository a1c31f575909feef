package server

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"

	"github.com/flyball/flyball/internal/httpx"
	"github.com/flyball/flyball/internal/httpx/conns"
	"github.com/flyball/flyball/internal/httpx/listen"
	"github.com/flyball/flyball/internal/httpx/socket"
	"github.com/flyball/flyball/internal/rules/config"
)

// A service answers on a socket. Serve returns nil once Shutdown is called.
type service interface {
	Serve(net.Listener) error
	Shutdown(context.Context) error
}

type listener struct {
	name    string
	socket  net.Listener
	table   *conns.Table
	service service
}

// An endpoint is where a policy says to listen. The zero value means nowhere.
type endpoint struct {
	addr string
	tls  *config.TLS
}

var listenerNames = []string{"gateway", "api", "envoy", "admin"}

func endpointOf(file *config.File, name string) endpoint {
	switch {
	case name == "gateway" && file.Gateway != nil:
		return endpoint{file.Gateway.Listen, file.Gateway.TLS}
	case name == "api" && file.API != nil:
		return endpoint{file.API.Listen, file.API.TLS}
	case name == "envoy" && file.Envoy != nil:
		return endpoint{file.Envoy.Listen, file.Envoy.TLS}
	case name == "admin" && file.Admin != nil:
		return endpoint{file.Admin.Listen, file.Admin.TLS}
	}
	return endpoint{}
}

// listen binds the policy's listener of that name. newService gets a configuration that follows each
// reload, or nil without TLS.
func (s *Server) listen(file *config.File, name string, newService func(*tls.Config) service) (err error) {
	var security *tls.Config
	at := endpointOf(file, name)
	if at.tls != nil {
		if security, err = s.reloadingTLS(file, name); err != nil {
			return err
		}
	}
	bound, err := socket.Listen(at.addr)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	table := s.newTable(name)
	bound = table.Listen(bound) // Whatever else wraps the socket goes around this, so that all connections count.
	if name == "gateway" {
		bound = s.behindProxies(bound)
	}
	s.listeners = append(s.listeners, &listener{name, bound, table, newService(security)})
	return nil
}

// listenHTTP is listen for a handler.
func (s *Server) listenHTTP(file *config.File, name string, handler listen.Handler) error {
	handler = s.traced(name, handler)
	serve := func(w *httpx.Writer, r *http.Request) {
		if !s.ready.Load() && r.Header["Upgrade"] == nil { // Clients move on at a moment when they lose no request.
			w.Header().Set("Connection", "close")
		}
		handler(w, r)
	}
	return s.listen(file, name, func(security *tls.Config) service {
		return listen.NewServer(serve, security, s.timeouts, s.Log.With("listener", name))
	})
}

func (l *listener) serve() error {
	if err := l.service.Serve(l.socket); err != nil {
		return fmt.Errorf("%s: %w", l.name, err)
	}
	return nil
}

// Addr returns the address of the listener of that name, or "" if the policy has none.
func (s *Server) Addr(name string) string {
	for _, l := range s.listeners {
		if l.name == name {
			return socket.Address(l.socket)
		}
	}
	return ""
}
