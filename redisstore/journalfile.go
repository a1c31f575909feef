package redisstore

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/redis/rueidis"

	"github.com/flyball/flyball/redisstore/internal/journal"
)

const journalSuffix = ".json"

// journalStem starts the names of the journal files that are meant for one Redis and one prefix.
func journalStem(prefix string, to rueidis.ClientOption) string {
	addresses := slices.Sorted(slices.Values(to.InitAddress))
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %d", prefix, addresses, to.Sentinel.MasterSet, to.SelectDB))
	return fmt.Sprintf("flyball.journal.%x.", sum[:6])
}

// saveJournal leaves what Redis has not taken in a file of its own, since several processes may share the directory.
// It returns how many stocks it has saved.
func (s *backend) saveJournal() (stocks int64) {
	if s.options.JournalDir == "" {
		return 0
	}
	saved := s.fallback.TakeLasting(s.backgroundNow())
	saved.AddStocks(s.stocks.Unreturned(), s.backgroundNow())
	if len(saved.Entries)+len(saved.Stocks) == 0 {
		return 0
	}
	path := filepath.Join(s.options.JournalDir, s.journalStem+s.name+journalSuffix)
	if err := writeJournal(path, saved); err != nil {
		s.options.Logger.Error("the journal could not be saved at shutdown, so what this instance charged without Redis is lost",
			"entries", len(saved.Entries), "error", err)
		return 0
	}
	s.options.Logger.Warn("Redis did not take the journal at shutdown, so it waits in a file for the next start in that directory",
		"entries", len(saved.Entries), "stocks", len(saved.Stocks), "path", path)
	return int64(len(saved.Stocks))
}

// writeJournal gives the file its name only once it is whole.
func writeJournal(path string, saved *journal.Saved) error {
	file, err := os.OpenFile(path+".next", os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	err = errors.Join(json.NewEncoder(file).Encode(saved), file.Sync(), file.Close())
	if err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		_ = os.Remove(file.Name())
	}
	return err
}

// restoreJournals takes over the files that other processes have left for this Redis.
func (s *backend) restoreJournals() {
	if s.options.JournalDir == "" {
		return
	}
	files, _ := os.ReadDir(s.options.JournalDir) // A directory that cannot be read has been left nothing.
	for _, file := range files {
		if !strings.HasPrefix(file.Name(), s.journalStem) || !strings.HasSuffix(file.Name(), journalSuffix) {
			continue
		}
		path := filepath.Join(s.options.JournalDir, file.Name())
		saved, err := takeJournal(path)
		switch {
		case errors.Is(err, fs.ErrNotExist): // Another process has taken it.
		case err != nil:
			s.options.Logger.Error("a saved journal cannot be used, so Redis lacks its charges", "path", path, "error", err)
		default:
			s.fallback.Restore(saved, s.backgroundNow())
			s.stocks.Restore(saved.Exchanges())
			s.options.Logger.Info("a saved journal will be written to Redis", "entries", len(saved.Entries), "path", path)
		}
	}
}

// takeJournal succeeds for the one process that removes the file, so that no charge counts twice.
func takeJournal(path string) (*journal.Saved, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	saved, err := journal.Parse(text)
	if err != nil {
		return nil, err
	}
	return saved, os.Remove(path)
}
