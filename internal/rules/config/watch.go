package config

import (
	"cmp"
	"context"
	"maps"
	"os"
	"time"
)

const (
	watchEvery = 150 * time.Millisecond
	quietTime  = 4 * watchEvery   // It lets a writer finish.
	mostDelay  = 10 * time.Second // It bounds the wait for files that never stay quiet.
)

// Watch calls changed each time that any of the files or directory trees that paths returns has
// changed and then stayed the same for a moment, and for each signal. It blocks until ctx ends. loaded is when
// the caller began to read them, so that no write since is missed. paths may give other names at each call.
//
// It compares what stat says, through links, because events miss too much: a swapped link further up
// the path, as in Kubernetes, a directory that does not exist yet, a network or container mount.
func Watch(ctx context.Context, loaded time.Time, signals <-chan os.Signal, paths func() []string, changed func()) {
	ticker := time.NewTicker(watchEvery)
	defer ticker.Stop()
	var (
		seen        map[string]tree
		first, last time.Time // They are the times of the changes that are not yet announced.
	)
	for {
		now, differs := time.Now(), false
		current := map[string]tree{}
		for _, path := range paths() {
			current[path] = scan(path)
			if before, watched := seen[path]; watched {
				differs = differs || !maps.EqualFunc(before, current[path], unchanged)
			} else {
				differs = differs || current[path].writtenBetween(loaded, now)
			}
		}
		seen = current
		if differs {
			first, last = cmp.Or(first, now), now
		}
		if !first.IsZero() && (now.Sub(last) >= quietTime || now.Sub(first) >= mostDelay) {
			first, loaded = time.Time{}, now
			changed()
		}
		select {
		case <-ctx.Done():
			return
		case <-signals:
			changed()
		case <-ticker.C:
		}
	}
}

func unchanged(a, b os.FileInfo) bool {
	return os.SameFile(a, b) && a.Size() == b.Size() && a.Mode() == b.Mode() && a.ModTime().Equal(b.ModTime())
}

// A tree is the files at or below a path.
type tree map[string]os.FileInfo

// scan passes over what it cannot read, which the reload will report.
func scan(path string) tree {
	files := tree{}
	for file, err := range Walk(path) {
		if err == nil {
			files[file.Path] = file.Info
		}
	}
	return files
}

func (t tree) writtenBetween(from, to time.Time) bool {
	for _, info := range t {
		lag := 20 * time.Millisecond // Files are stamped by a coarser clock than ours.
		if info.ModTime().Nanosecond() == 0 {
			lag = 2 * time.Second
		}
		if info.ModTime().After(from.Add(-lag)) && !info.ModTime().After(to) {
			return true
		}
	}
	return false
}
