package redisstore

import (
	"context"
	"time"
)

const (
	// closingPatience is how long Close waits for Redis to take the journal.
	closingPatience = 5 * time.Second

	// closingAttempts is how many attempts in a row may change nothing. The first may only find a broken connection.
	closingAttempts = 3
)

// writeBackAtClose tries for as long as that makes progress.
func (s *backend) writeBackAtClose() {
	until := time.Now().Add(closingPatience)
	for fruitless := 0; s.owed() > 0 && fruitless < closingAttempts && time.Now().Before(until); {
		before := s.owed()
		_ = s.check()
		fruitless++
		if s.owed() != before {
			fruitless = 0
		}
	}
}

// closeInTime leaves the fleet, and logs what Redis will never learn.
func (s *backend) closeInTime() {
	close(s.closing)
	s.stocks.Close()
	patience := time.Second
	if s.owed() > 0 || s.stocks.Len() > 0 {
		patience = closingPatience
	}
	ctx, left := context.WithTimeout(context.Background(), patience)
	go func() {
		defer left()
		s.leave()
	}()
	<-ctx.Done()
	savedStocks := s.saveJournal()
	if s.owed() > 0 {
		s.options.Logger.Error("Redis did not take the journal at shutdown, so what this instance charged meanwhile is lost",
			"entries", s.fallback.Stats().Journal, "lost_replies", s.doubts.count())
	}
	if keys := s.stocks.Len() - savedStocks; keys > 0 {
		s.options.Logger.Warn("Redis did not take prefetched allowance back at shutdown, so it stays spent", "keys", keys)
	}
}
