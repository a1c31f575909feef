// Package server is "flyball serve": it runs the listeners that a policy names, reloads that policy, and shuts down
// gracefully. Each listener has a file of its own that wires it in.
package server

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/flyball/flyball/internal/door/envoy"
	"github.com/flyball/flyball/internal/door/gateway"
	"github.com/flyball/flyball/internal/httpx/conns"
	"github.com/flyball/flyball/internal/httpx/listen"
	"github.com/flyball/flyball/internal/observe"
	"github.com/flyball/flyball/internal/observe/metrics"
	"github.com/flyball/flyball/internal/observe/traces"
	"github.com/flyball/flyball/internal/observe/traffic"
	"github.com/flyball/flyball/internal/rules"
	"github.com/flyball/flyball/internal/rules/config"
	"github.com/flyball/flyball/internal/rules/live"
)

// Options describe a Server.
type Options struct {
	// Load returns the validated policy, at the start and for each reload.
	Load func() (*config.File, error)

	// Reload starts a reload, as a change to the policy's files does. It may be nil.
	Reload <-chan os.Signal

	// Now replaces the clock of the store, the rules and the decision log, for a test.
	Now func() time.Time

	// Terminate starts a drain, after which Run stops. It may be nil.
	Terminate <-chan struct{}

	// Drain is how long that lasts, unless the policy says.
	Drain time.Duration

	// Traces gets a span for each request. It may be nil.
	Traces *traces.Tracer

	Log     *slog.Logger
	Version string
}

// A Server enforces one policy on all its listeners.
type Server struct {
	Options
	first     *config.File // It is the policy at the start.
	policy    *live.Policy
	hash      atomic.Pointer[string]
	observe   observe.Listener  // It is nil if nothing listens.
	gateway   *gateway.Gateway  // It is nil without a gateway listener.
	recorder  *traffic.Recorder // It is nil without an admin listener.
	envoy     *envoy.Service    // It is nil without an envoy listener.
	timeouts  listen.Timeouts
	sizes     conns.Sizes
	listeners []*listener
	ready     atomic.Bool
	opened    time.Time

	notices      notices
	askedByProxy atomic.Pointer[config.File] // Forward auth was last used under this policy.

	// The listeners' wiring adds to these.
	metrics    []metrics.Source
	parts      []part
	watched    []func(*config.File) []string // A change to one of these paths starts a reload.
	reloaded   []func(error)                 // These are told the result of each reload.
	background []func(context.Context)       // These run until the listeners have stopped.
}

// Open loads the policy, opens its store and binds its listeners. Call Run next, which closes them.
func Open(options Options) (_ *Server, err error) {
	opened := time.Now()
	file, err := options.Load()
	if err != nil {
		return nil, err
	}
	s := &Server{Options: options, first: file, timeouts: timeoutsOf(file), opened: opened}
	s.warn(file)
	s.wireObservers(file)
	if s.policy, err = live.Open(file, live.Options{Observe: s.observe, Now: s.Now, Log: s.Log}); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, s.close())
		}
	}()
	s.metrics = append(s.metrics, s.writeHash, s.writeAddresses)
	for _, wire := range []func(*config.File) error{s.wireRoom, s.wireGateway, s.wireEnvoy, s.wireAPI, s.wireAdmin} {
		if err := wire(file); err != nil {
			return nil, err
		}
	}
	if len(s.listeners) == 0 {
		return nil, errors.New(`the policy names no listener: add one, ` +
			`such as gateway: {listen: ":8080", upstream: "http://127.0.0.1:9000"}`)
	}
	s.hashPolicy()
	return s, nil
}

// engine returns the policy in force. Ask again for each request.
func (s *Server) engine() *rules.Engine { return s.policy.Engine() }

func (s *Server) warn(file *config.File) {
	for _, warning := range file.Warnings {
		s.Log.Warn(warning.String())
	}
}

// Run serves until ctx ends, a drain is over or a listener fails. It then lets requests finish, and saves the state.
func (s *Server) Run(ctx context.Context) error {
	defer runtime.KeepAlive(ballast())
	var background sync.WaitGroup
	lasting, stop := context.WithCancel(context.Background())
	for _, run := range s.background {
		background.Go(func() { run(lasting) })
	}
	ctx, cancel := context.WithCancel(ctx)
	serving, ctx := errgroup.WithContext(ctx)
	serving.Go(func() error { return s.followChanges(ctx) })
	s.ready.Store(true)
	fields := []any{"version", s.Version, "policy_hash", s.policyHash()}
	for _, l := range s.listeners {
		serving.Go(l.serve)
		fields = append(fields, l.name, s.Addr(l.name))
	}
	s.Log.Info("ready", fields...)

	s.await(ctx)
	cancel()
	s.ready.Store(false)
	s.shutDownListeners()
	err := serving.Wait()
	stop()
	background.Wait()
	return errors.Join(err, s.close())
}

func (s *Server) close() error {
	for _, l := range s.listeners {
		_ = l.socket.Close()
	}
	return s.policy.Close()
}
