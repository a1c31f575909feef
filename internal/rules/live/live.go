// Package live runs a policy: it opens the store, and swaps in each new version without losing a count or a request.
package live

import (
	"cmp"
	"errors"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/internal/engine/core"
	"github.com/flyball/flyball/internal/engine/memory"
	"github.com/flyball/flyball/internal/engine/statefile"
	"github.com/flyball/flyball/internal/httpx/clientaddr"
	"github.com/flyball/flyball/internal/observe"
	"github.com/flyball/flyball/internal/rules"
	"github.com/flyball/flyball/internal/rules/clients"
	"github.com/flyball/flyball/internal/rules/config"
	"github.com/flyball/flyball/redisstore"
)

// Options adjust Open. The zero value is for the flyball program.
type Options struct {
	// App says that this process is the application, and enforces only its layer.
	App bool

	// Limiter is used in place of the policy's store, and is the caller's to persist and close.
	Limiter *flyball.Limiter

	// Now replaces the clock of the store, the rules and the decision log, for a test.
	Now func() time.Time

	Observe observe.Listener
	Log     *slog.Logger
}

// A Policy is the latest good version of a policy, on the store of its first.
type Policy struct {
	options    Options
	first      *config.File
	limiter    *flyball.Limiter
	stateFile  string // It is empty if there must be no state file.
	closeStore func() error
	engine     atomic.Pointer[rules.Engine]
	outputs
	addresses *clientaddr.Watch

	applying sync.Mutex
	clients  *clients.Directory
}

// Open opens the store and the clients of a validated policy.
func Open(file *config.File, options Options) (*Policy, error) {
	options.Log = cmp.Or(options.Log, slog.Default())
	p := &Policy{options: options, first: file, limiter: options.Limiter, closeStore: func() error { return nil }}
	p.addresses = clientaddr.NewWatch(options.Log)
	if p.limiter == nil {
		if err := p.openStore(file); err != nil {
			return nil, err
		}
	}
	err := p.Apply(file)
	if err == nil {
		err = p.resume()
	}
	if err != nil {
		return nil, errors.Join(err, p.Close())
	}
	return p, nil
}

func (p *Policy) openStore(file *config.File) error {
	if s := file.Store; s.Redis != "" {
		store, err := redisstore.Open(string(s.Redis), redisstore.Options{
			Username: s.Username, Password: string(s.Password),
			Prefix: s.Prefix, Timeout: s.Timeout, OnFailure: s.OnFailure, Instances: s.Instances, Logger: p.options.Log,
			MaxKeys: file.MaxKeys, JournalDir: ".",
		})
		if err == nil {
			p.limiter, p.closeStore = flyball.New(flyball.Config{Store: store, Now: p.options.Now}), store.Close
		}
		return err
	}
	p.limiter = flyball.New(flyball.Config{MaxKeys: file.MaxKeys, Now: p.options.Now})
	p.stateFile, p.closeStore = file.Store.File, p.limiter.Close
	if p.stateFile != "" { // The file may be opened later, most likely for an operator's first ban.
		core.Unseal(p.limiter.Store()).(*memory.Store).ExpectFile(file.Admin != nil && !p.options.App)
	}
	if p.stateFile != "" && p.options.App && (file.Gateway != nil || file.API != nil || file.Envoy != nil) {
		p.stateFile += ".app" // The flyball program holds the file without the suffix.
	}
	return nil
}

// Engine returns the current version. Ask again for each request.
func (p *Policy) Engine() *rules.Engine { return p.engine.Load() }

// Limiter returns the limiter, which is the same for all versions.
func (p *Policy) Limiter() *flyball.Limiter { return p.limiter }

// Apply puts a validated policy in force, and reads its clients anew. On an error nothing changes.
func (p *Policy) Apply(file *config.File) error {
	p.applying.Lock()
	defer p.applying.Unlock()
	directory, err := clients.Open(file, clients.Options{
		Previous: p.clients, Logger: p.options.Log, Overrides: core.Unseal(p.limiter.Store()).Overrides,
	})
	if err != nil {
		return err
	}
	engine, err := rules.New(file, p.limiter, rules.Options{
		Clients: directory, Addresses: p.addresses, Observe: p.listenerFor(file),
		Now: p.options.Now, Persist: p.Persist, Log: p.options.Log,
	})
	if err == nil && p.needsState(engine) {
		err = p.Persist()
	}
	if err == nil {
		err = p.startOutputs(file, engine.Options().Now)
	}
	if err != nil {
		return err
	}
	if p.options.Limiter == nil && (file.Store != p.first.Store || file.MaxKeys != p.first.MaxKeys) {
		p.options.Log.Warn("the store changes only at a restart")
	}
	for _, start := range engine.FreshStarts(p.Engine()) {
		p.options.Log.Warn("what clients had spent under a rule no longer counts, so they start anew",
			"rule", start.Rule, "changed", start.Changed)
	}
	p.clients = directory
	p.engine.Store(engine)
	return nil
}

func (p *Policy) needsState(e *rules.Engine) bool {
	switch file := e.File(); {
	case p.options.App:
		return e.NeedsState(config.App)
	case file.API != nil: // The check API can charge any rule.
		return e.NeedsState(config.Edge, config.App)
	}
	return e.NeedsState(config.Edge)
}

// resume opens a state file that is already there, even if no rule needs one: it may hold an operator's
// bans, or a client's own quota. A process with no admin listener can leave it to a neighbour that has it open.
func (p *Policy) resume() error {
	if _, err := os.Stat(p.stateFile); err != nil {
		return nil
	}
	err := p.Persist()
	if errors.Is(err, statefile.ErrInUse) && (p.options.App || p.first.Admin == nil) {
		p.options.Log.Warn("another process has the state file, so any bans and overrides in it do not apply here", "path", p.stateFile)
		return nil
	}
	return err
}

// Persist opens the policy's state file, if it has one and that is not open yet. Apply does so when the rules need it.
func (p *Policy) Persist() error {
	if p.stateFile == "" {
		return nil
	}
	return p.limiter.Persist(p.stateFile)
}

// Close writes the rest of the decision log, and then saves the state file or disconnects from Redis.
func (p *Policy) Close() error { return errors.Join(p.closeOutputs(), p.closeStore()) }
