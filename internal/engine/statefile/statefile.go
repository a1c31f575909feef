// Package statefile keeps the longer limits of a memory store in a file: a snapshot, to which it appends what
// changes. A second file holds the same, in case the first is damaged. docs/internals/state-file.md has the formats.
package statefile

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"time"

	"github.com/flyball/flyball/internal/engine/core"
	"github.com/flyball/flyball/internal/engine/memory"
)

const saveInterval = 3 * time.Second

// ErrInUse is wrapped by the error of Open when the file is locked.
var ErrInUse = errors.New("another limiter is using it; give each its own file")

// A File saves its store every few seconds until it is closed.
type File struct {
	store      *memory.Store
	main, copy journal
	lock       io.Closer // It is nil while the disk is too full to make it.
	unwritten  []byte    // This frame has left the store, and is not yet in main.
	compactAt  int64     // At this size, main is written anew.
	damaged    *[]byte   // It is what main held at the start, until that has been kept aside.
	stats      core.FileStats

	stop, stopped chan struct{}
}

// Open loads path, if it exists, into store. A file that cannot be written is an error, unless only room is lacking.
func Open(path string, store *memory.Store) (*File, error) {
	f, err := open(path, store, openOnDisk)
	if err != nil {
		return nil, fmt.Errorf("state file %s: %w", path, err)
	}
	go f.keepSaving()
	return f, nil
}

func open(path string, store *memory.Store, disk opener) (*File, error) {
	path, err := locate(path)
	if err != nil {
		return nil, err
	}
	f := &File{store: store, stop: make(chan struct{}), stopped: make(chan struct{})}
	f.main, f.copy = journal{path: path, open: disk}, journal{path: path + ".copy", open: disk}
	if err := f.takeLock(); err != nil && !isDiskFull(err) {
		return nil, err
	}
	err = f.load()
	if err == nil {
		err = f.proveWritable()
	}
	if err != nil && !isDiskFull(err) {
		return nil, errors.Join(err, f.unlock())
	}
	f.report(err)
	return f, nil
}

func isDiskFull(err error) bool {
	return slices.ContainsFunc(diskFull, func(full error) bool { return errors.Is(err, full) })
}

// takeLock uses a file of its own, because the others are replaced.
func (f *File) takeLock() (err error) {
	if f.lock == nil {
		f.lock, err = lock(f.main.path + ".lock")
	}
	return err
}

func (f *File) unlock() error {
	if f.lock == nil {
		return nil
	}
	return f.lock.Close()
}

// proveWritable also opens the file, since a save with no changes does not.
func (f *File) proveWritable() error {
	if err := f.save(); err != nil {
		return err
	}
	file, err := f.main.open(f.main.path, os.O_RDWR)
	if err != nil {
		return err
	}
	return file.Close()
}

// save brings the file up to date, and then its copy.
func (f *File) save() error {
	if err := f.takeLock(); err != nil {
		return err
	}
	err := f.appendChanges()
	if errors.Is(err, errStale) {
		err = f.rewrite()
	}
	if err != nil {
		return err
	}
	if f.main.header.size >= f.compactAt {
		f.compact()
	}
	if f.copy.header != f.main.header {
		return f.copy.copyFrom(&f.main)
	}
	return nil
}

// appendChanges takes no more changes from the store until the last are written, which bounds what a full disk holds up.
func (f *File) appendChanges() error {
	if f.main.header.size == 0 {
		return errStale
	}
	if err := f.flush(); err != nil {
		return err
	}
	records, complete := f.store.Changes()
	if !complete {
		return errStale
	}
	if len(records) > 0 {
		f.unwritten = appendFrame(nil, records)
	}
	return f.flush()
}

func (f *File) flush() error {
	if f.unwritten == nil {
		return nil
	}
	copyKeepsUp := f.copy.header == f.main.header
	if err := f.main.add(f.unwritten); err != nil {
		return err
	}
	if copyKeepsUp {
		_ = f.copy.add(f.unwritten) // If it falls behind, save copies it whole and reports any error.
	}
	f.unwritten = nil
	return nil
}

func (f *File) damagedPath() string { return f.main.path + ".damaged" }

// rewrite replaces the file with a snapshot, for when the store's changes can no longer be appended to it.
func (f *File) rewrite() error {
	f.main.header, f.copy.header, f.unwritten = header{}, header{}, nil
	if f.damaged != nil {
		err := replace(f.main.open, f.damagedPath(), func(file handle) error { return writeDurably(file, *f.damaged, 0) })
		if err != nil {
			return err
		}
		f.damaged = nil
	}
	err := f.main.replaceWith(f.store.Snapshot(true))
	f.compactAt = compactionSize(f.main.header.snapshotSize)
	return err
}

// compactionSize lets the changes grow as large as the snapshot, so that snapshots at most double what is written.
func compactionSize(snapshotSize int64) int64 { return 2*snapshotSize + 1<<20 }

// compact drops the records that later ones have replaced. Where there is no room for that, appending goes on.
func (f *File) compact() {
	before := f.main.header
	if err := f.main.replaceWith(f.store.Snapshot(false)); err != nil {
		f.main.header, f.compactAt = before, before.size+before.size/4
		slog.Warn("cannot compact the state file, so it goes on growing", "path", f.main.path, "error", err)
		return
	}
	f.copy.header, f.compactAt = header{}, compactionSize(f.main.header.snapshotSize)
}

// report tells the log and the store's statistics how a save went.
func (f *File) report(err error) {
	if err != nil && !f.stats.Failing {
		slog.Error("cannot save the state file; retrying", "path", f.main.path, "error", err)
	} else if err == nil && f.stats.Failing {
		slog.Info("the state file is saved again", "path", f.main.path)
	}
	f.stats.Failing = err != nil
	f.store.ReportFile(f.stats)
}

func (f *File) keepSaving() {
	defer close(f.stopped)
	for {
		select {
		case <-f.stop:
			return
		case <-time.After(saveInterval):
			f.report(f.save())
		}
	}
}

// Close saves the store a last time, and unlocks the file.
func (f *File) Close() error {
	close(f.stop)
	<-f.stopped
	if err := errors.Join(f.save(), f.unlock()); err != nil {
		return fmt.Errorf("state file %s: %w", f.main.path, err)
	}
	return nil
}
