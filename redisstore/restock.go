package redisstore

import (
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/flyball/flyball/internal/engine/core"
	"github.com/flyball/flyball/redisstore/internal/dial"
	"github.com/flyball/flyball/redisstore/internal/pipeline"
	"github.com/flyball/flyball/redisstore/internal/prefetch"
	"github.com/flyball/flyball/redisstore/internal/wire"
)

var errExchangeLate = errors.New("the exchange did not reach Redis in time")

// restock takes, renews and gives back stocks, until the store is closed.
// Each pipeline has one errand out at most, so a node that hangs holds up no other.
func (s *backend) restock() {
	var isOut [len(wire.Tags)]atomic.Bool
	var errands sync.WaitGroup
	defer errands.Wait()
	var tick <-chan time.Time
	for {
		if tick == nil && s.stocks.Len() > 0 {
			tick = time.After(prefetch.Tick)
		}
		select {
		case <-s.closing:
			return
		case <-s.stocks.Wake:
		case <-tick:
			tick = nil
			s.stocks.Advance(s.Clock.RealTicks())
		}
		for i, p := range s.pipelines() {
			if isOut[i].Load() {
				continue
			}
			if errand := s.openErrand(p); errand != nil {
				isOut[i].Store(true)
				errands.Go(func() {
					_ = s.runErrand(p, errand)
					isOut[i].Store(false)
					s.stocks.Signal()
				})
			}
		}
	}
}

func (s *backend) pipelines() []*pipeline.Pipeline {
	if conn := s.connection.Load(); conn != nil {
		return conn.Pipelines
	}
	return nil
}

// openErrand returns nil while p is down. It also waits for the journal, without which Redis would grant too much.
func (s *backend) openErrand(p *pipeline.Pipeline) *prefetch.Errand {
	if p.IsDown() {
		return nil
	}
	catchingUp := s.catchingUp.Load()
	return s.stocks.OpenErrand(func(tag uint8) bool { return p.PipelineOf(tag) == p && catchingUp>>tag&1 == 0 })
}

func (s *backend) runErrand(p *pipeline.Pipeline, errand *prefetch.Errand) error {
	now, trip, err := s.exchange(p, errand.Exchanges)
	if err != nil {
		s.log.Warn("prefetched allowance could not be renewed or given back yet", "cause", dial.Explain(err))
		errand.Failed(s.Clock.RealTicks())
		return err
	}
	sent := trip.Sent
	if s.Clock.IsReplaced() {
		trip = wire.RoundTrip{Sent: now, Received: now}
	}
	errand.Done(now, trip, sent)
	return nil
}

// exchange sets the grant of each exchange, and returns the store's time.
func (s *backend) exchange(p *pipeline.Pipeline, exchanges []wire.Exchange) (now int64, trip wire.RoundTrip, _ error) {
	for isFull := false; ; isFull = true {
		window := s.pageWindow(p)
		window.Full = isFull
		keys, args := wire.EncodeExchanges(&s.Names, window, exchanges)
		trip.Sent = s.Clock.RealTicks()
		answer, err := wire.ReplyOf(p.Eval(s.Patience(), wire.ExchangeScript, keys, args...))
		trip.Received = s.Clock.RealTicks()
		switch {
		case !isFull && pipeline.IsOutOfMemory(err):
			continue
		case err != nil:
			return 0, trip, err
		case answer.Done() == 0:
			p.ClockAhead.Store(answer.Now() - trip.Received)
			return 0, trip, errExchangeLate
		}
		s.noteBatch(wire.ReadGrants(answer, exchanges), answer, trip)
		return answer.Now(), trip, nil
	}
}

// resetBesideStocks resets a key under a limit that prefetches. What other instances
// hold of it stays spent, since they may use that for another second.
func (s *backend) resetBesideStocks(it *wire.Item, own int64) error {
	conn := s.connection.Load()
	if conn == nil || conn.PipelineOf(it.Tag).IsDown() {
		return pipeline.ErrNotRun
	}
	reset := wire.Exchange{ID: it.ID, Tag: it.Tag, Def: core.DefOf(it.Charge.Limit), Stock: own, Resets: true}
	if _, _, err := s.exchange(conn.PipelineOf(it.Tag), []wire.Exchange{reset}); err != nil {
		return fmt.Errorf("%w: %w", pipeline.ErrMayBeRun, err)
	}
	return nil
}

// runErrands makes every exchange that is due at those real ticks, and reports whether Redis took them all.
func (s *backend) runErrands(realTicks int64) (succeeded bool) {
	s.stocks.Advance(realTicks)
	pipelines := s.pipelines()
	var failed atomic.Bool
	var running sync.WaitGroup
	for _, p := range pipelines {
		running.Go(func() {
			errand := s.openErrand(p)
			for errand != nil && s.runErrand(p, errand) == nil {
				errand = s.openErrand(p)
			}
			if errand != nil || p.IsDown() {
				failed.Store(true)
			}
		})
	}
	running.Wait()
	return len(pipelines) > 0 && !failed.Load()
}

// returnStocksAtClose waits for the calls that have a stock reserved, for as long as Redis answers.
func (s *backend) returnStocksAtClose() {
	until := time.Now().Add(closingPatience)
	for failures := 0; s.stocks.Len() > 0 && failures < closingAttempts && time.Now().Before(until); {
		if !s.runErrands(math.MaxInt64) {
			failures++
			_ = s.check()
		} else if s.stocks.Len() > 0 {
			time.Sleep(prefetch.Tick)
		}
	}
}
