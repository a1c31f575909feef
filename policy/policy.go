// Package policy enforces a policy file inside a Go service:
//
//	p, err := policy.Open("flyball.yaml", policy.Options{})
//	defer p.Close()
//	handler = p.Middleware(handler)
//
// It is the file that the flyball program reads. The middleware enforces the rules that are "at: app",
// which is all of them in a file with no gateway or api, so one file can serve both with nothing charged twice.
package policy

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/internal/rules/config"
	"github.com/flyball/flyball/internal/rules/live"
)

// Options adjust Open. The zero value is ready to use.
type Options struct {
	// Client tells who sent a request, from the application's own authentication, which must have
	// run by then. Where it returns the zero Client, the file's clients section decides.
	Client func(*http.Request) Client

	// Limiter holds the counts in place of the file's store. It is the caller's to close.
	Limiter *flyball.Limiter

	// OnReload is told the result of each reload. After an error, the last good policy stays.
	OnReload func(error)

	// Logger gets reloads, warnings and the store's troubles. The default is slog.Default().
	Logger *slog.Logger
}

// A Client is a caller whom the application knows. If the clients file lists the same
// name, its own limits apply, and it supplies a Plan, Attrs or CycleStart that are left empty.
type Client struct {
	// Name is the key of rules that are keyed on client. It shows in logs, so it must not be a secret.
	Name  string
	Plan  string            // An empty Plan means the plan "default".
	Attrs map[string]string // Attrs are the values for rules that are keyed on attr:NAME.

	// CycleStart is when the client's billing cycle began. It moves the client's weeks and months as Spec.CycleStart does.
	CycleStart time.Time
}

// A Policy is a policy file in force. It is safe for concurrent use.
type Policy struct {
	options  Options
	live     *live.Policy
	reloader *live.Reloader

	stopWatching context.CancelFunc
	watching     sync.WaitGroup
}

// Open reads the policy at path and opens its store. Until Close, it reloads when that file or those
// of its clients change. The error lists all that is wrong with the file, by line.
func Open(path string, options Options) (*Policy, error) {
	options.Logger = cmp.Or(options.Logger, slog.Default())
	p, loaded := &Policy{options: options}, time.Now()
	file, err := config.Load(path)
	if err != nil {
		return nil, err
	}
	if p.live, err = live.Open(file, live.Options{App: true, Limiter: options.Limiter, Log: options.Logger}); err != nil {
		return nil, err
	}
	p.warn(file)
	load := func() (*config.File, error) { return config.Load(path) }
	p.reloader = &live.Reloader{Policy: p.live, Load: load, Apply: p.apply, Paths: (*config.File).Files, Done: options.OnReload}
	var ctx context.Context
	ctx, p.stopWatching = context.WithCancel(context.Background())
	p.watching.Go(func() { p.reloader.Run(ctx, loaded, nil) })
	return p, nil
}

func (p *Policy) apply(file *config.File) error {
	err := p.live.Apply(file)
	if err == nil {
		p.warn(file)
	}
	return err
}

func (p *Policy) warn(file *config.File) {
	for _, warning := range file.Warnings {
		p.options.Logger.Warn(warning.String())
	}
	if len(file.Rules) > 0 && !slices.ContainsFunc(file.Rules, func(r config.Rule) bool { return r.At == config.App }) {
		p.options.Logger.Warn(`the middleware has no rule to enforce: all are for the edge, unless they say "at: app"`, "policy", file.Path)
	}
}

// Reload reads the policy again now, as on SIGHUP. What was spent stays spent. After an error, the last good policy stays.
func (p *Policy) Reload() error { return p.reloader.Reload() }

// Limiter returns the limiter on the policy's store, for limits of the application's own. Name those unlike any rule.
func (p *Policy) Limiter() *flyball.Limiter { return p.live.Limiter() }

// Close stops reloading, and saves the state file or disconnects from Redis. Call it after the last request.
func (p *Policy) Close() error {
	p.stopWatching()
	p.watching.Wait()
	return p.live.Close()
}
