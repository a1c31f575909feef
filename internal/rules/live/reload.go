package live

import (
	"context"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/flyball/flyball/internal/rules/config"
)

// A Reloader keeps a Policy up to date. Only Done may be nil.
type Reloader struct {
	Policy *Policy
	Load   func() (*config.File, error)
	Apply  func(*config.File) error    // It calls Policy.Apply, and changes nothing if it fails.
	Paths  func(*config.File) []string // A change to one of these paths starts a reload.
	Done   func(error)                 // It is told the result of each reload.

	reloading sync.Mutex
	tried     atomic.Pointer[config.File] // It is the latest valid version, whether or not that is in force.
}

// Run reloads for each signal, and whenever a file changes after loaded. It blocks until ctx ends.
func (r *Reloader) Run(ctx context.Context, loaded time.Time, signals <-chan os.Signal) {
	config.Watch(ctx, loaded, signals, r.watched, func() { _ = r.Reload() })
}

// watched also has the paths of a version that failed, since it may only lack one of its files.
func (r *Reloader) watched() []string {
	paths := r.Paths(r.Policy.Engine().File())
	if tried := r.tried.Load(); tried != nil {
		paths = append(paths, r.Paths(tried)...)
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// Reload reads the policy again and puts it in force. After an error, the last good version stays.
func (r *Reloader) Reload() error {
	r.reloading.Lock()
	defer r.reloading.Unlock()
	file, err := r.Load()
	if err == nil {
		r.tried.Store(file)
		err = r.Apply(file)
	}
	if r.Done != nil {
		defer r.Done(err)
	}
	if err != nil {
		r.Policy.reopenLog()
		r.Policy.options.Log.Error("reload failed, and the last good policy stays", "error", err)
		return err
	}
	r.Policy.options.Log.Info("reloaded", "policy", file.Path, "rules", len(file.Rules))
	return nil
}
