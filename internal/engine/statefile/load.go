package statefile

import (
	"bytes"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
)

// locate follows links, even to a file that is yet to be made, because saving would replace a link.
func locate(path string) (string, error) {
	if info, err := os.Stat(filepath.Clean(path)); err == nil && !info.Mode().IsRegular() {
		return "", errors.New("it is a directory or a device; name a file")
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) { // A loop of links is such an error.
		return "", err
	}
	target, err := os.Readlink(path)
	if err != nil {
		return filepath.Abs(path)
	}
	if !filepath.IsAbs(target) {
		dir, err := filepath.EvalSymlinks(filepath.Dir(path))
		if err != nil {
			return "", err
		}
		target = filepath.Join(dir, target)
	}
	return locate(target)
}

// load restores the store from the file or, if that is damaged, from its copy.
// A missing file means a fresh start, whatever the copy holds: that is how an operator asks for one.
func (f *File) load() error {
	file, err := os.ReadFile(f.main.path)
	if errors.Is(err, fs.ErrNotExist) {
		_, err = f.store.Restore(nil)
		return err
	} else if err != nil {
		return err
	}
	found, err := parse(file)
	if err != nil {
		return err
	}
	copied, errOfCopy := os.ReadFile(f.copy.path)
	if found.damage != "" {
		if errOfCopy != nil && isForeign(file) {
			return errors.New("it is not a state file; name another, or move it away")
		}
		return f.recover(file, found, copied)
	}
	matches, err := f.store.Restore(found.runs)
	if matches && found.header.size > 0 {
		f.main.header, f.compactAt = found.header, compactionSize(found.header.snapshotSize)
		if bytes.HasPrefix(copied, file[:found.header.size]) {
			f.copy.header = found.header
		}
	}
	return err
}

// recover restores the store from the copy or, if that is no better, from what precedes the damage.
func (f *File) recover(damaged []byte, found contents, copied []byte) error {
	other, err := parse(copied)
	outcome := "starting from what precedes the damage, so some spending is forgotten"
	switch {
	case err == nil && other.damage == "":
		found.runs, outcome = other.runs, "starting from its last good copy"
	case len(other.runs) > len(found.runs):
		found.runs = other.runs
	case len(found.runs) == 0:
		outcome = "it has no good copy, so starting with nothing spent"
	}
	if _, err := f.store.Restore(found.runs); err != nil {
		return err
	}
	f.damaged, f.stats.Damaged = &damaged, true
	slog.Error("the state file is damaged; "+outcome, "path", f.main.path, "error", found.damage, "kept_as", f.damagedPath())
	return nil
}
