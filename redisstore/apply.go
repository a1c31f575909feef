package redisstore

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"

	"github.com/flyball/flyball/internal/engine/core"
	"github.com/flyball/flyball/redisstore/internal/fallback"
	"github.com/flyball/flyball/redisstore/internal/pipeline"
	"github.com/flyball/flyball/redisstore/internal/wire"
)

// Apply implements core.Store.
func (s *backend) Apply(ctx context.Context, call core.Call, charges []core.Charge,
	results []core.Result) (core.Receipt, error) {
	if slices.ContainsFunc(charges, s.stocks.Concerns) {
		return s.applyFromStocks(ctx, call, charges, results)
	}
	return s.applyInRedis(ctx, call, charges, results)
}

// applyInRedis is Apply without prefetch.
func (s *backend) applyInRedis(ctx context.Context, call core.Call, charges []core.Charge,
	results []core.Result) (core.Receipt, error) {
	r := wire.NewRequest(call, newCallID(), 0, charges...)
	if core.IsTopUp(charges) {
		return s.topUp(ctx, r, results)
	}
	if call.Corrects.Degraded {
		s.fallback.Decide(r, s.now())
		return conclude(r, true, results), nil
	}
	if s.refusals.Len() > 0 || s.Clock.IsReplaced() {
		r.Ticks = s.Clock.Ticks()
		if now, refused := s.refusals.Refuse(r.Items, call.MaxDelay, r.Ticks); refused {
			r.At = now
			return conclude(r, false, results), nil
		}
	}
	if err := ctx.Err(); err != nil {
		r.Recycle()
		return core.Receipt{}, err
	}
	if call.Corrects.At != 0 {
		s.leases.release(call.Corrects.ID, r.Items)
		return conclude(r, s.correct(r), results), nil
	}
	slots := slices.ContainsFunc(r.Items, takesSlots)
	var err error
	if slots {
		err = s.sendForSlots(ctx, r)
	} else {
		err = s.sendInTurn(ctx, r)
	}
	lost := errors.Is(err, pipeline.ErrMayBeRun)
	switch {
	case err == nil:
		degraded := s.decideUnstored(r)
		if slots {
			s.keepLeases(ctx, r)
		}
		return conclude(r, degraded, results), nil
	case !lost && !errors.Is(err, pipeline.ErrNotRun):
		return core.Receipt{}, err // The request may still be in its pipeline.
	case lost && slots:
		s.disown(r)
	}
	if lost && !r.NeedsTrace() {
		s.fallback.DecideUnrecorded(r, s.now())
	} else {
		s.fallback.Decide(r, s.now())
	}
	return conclude(r, true, results), nil
}

// newCallID is random, because leases from every instance meet in Redis.
func newCallID() uint64 { return rand.Uint64() | 1<<63 }

func takesSlots(it wire.Item) bool { return it.Def.Kind == core.Concurrent }

func conclude(r *wire.Request, degraded bool, results []core.Result) core.Receipt {
	defer r.Recycle()
	for i := range r.Items {
		results[i] = r.Items[i].Result
	}
	return core.Receipt{At: r.At, ID: r.ID, Degraded: degraded}
}

// correct sends a settlement or a release, which cannot fail. It reports whether any of it has to wait for Redis.
func (s *backend) correct(r *wire.Request) (postponed bool) {
	if conn := s.connection.Load(); conn == nil || !spansPipelines(conn, r) {
		err := s.send(context.Background(), r)
		if err != nil {
			s.postpone(r, err)
		}
		return err != nil || s.decideUnstored(r)
	}
	for _, p := range s.split(r) {
		postponed = s.correct(p.Request) || postponed
		r.At = p.At
		for i, index := range p.indexes {
			r.Items[index].Result = p.Items[i].Result
		}
	}
	return postponed
}

// postpone keeps a correction that failed with cause. If that may have run, noteLost sees to its costs.
func (s *backend) postpone(r *wire.Request, cause error) {
	r.At = r.Call.Corrects.At
	s.releases.Keep(r)
	if !errors.Is(cause, pipeline.ErrMayBeRun) {
		s.journalCorrection(r, s.now().Now)
	}
}

// journalCorrection leaves out slots: Redis granted them, so they are no part of this instance's share.
func (s *backend) journalCorrection(r *wire.Request, now int64) {
	costs := r.Copy()
	costs.Items = slices.DeleteFunc(costs.Items, takesSlots)
	s.fallback.Decide(costs, fallback.Moment{Ticks: r.Ticks, Now: now})
}

// now reads the clock, on a caller's goroutine. Redis's time is an estimate from when it last answered.
func (s *backend) now() fallback.Moment {
	ticks := s.Clock.Ticks()
	if s.Clock.IsReplaced() {
		return fallback.Moment{Ticks: ticks, Now: ticks}
	}
	return fallback.Moment{Ticks: ticks, Now: ticks + s.clockAhead.Load()}
}

// backgroundNow returns the store's time to goroutines of our own, which must not call a replaced clock.
func (s *backend) backgroundNow() int64 {
	if s.Clock.IsReplaced() {
		return s.Clock.LastRead.Load()
	}
	return s.now().Now
}

// Reset implements core.Store. It fails if Redis is away, having reset only what this instance holds.
func (s *backend) Reset(ctx context.Context, charges []core.Charge) error {
	if err := ctx.Err(); err != nil || len(charges) == 0 {
		return err
	}
	r := wire.NewRequest(core.Call{}, 0, s.Clock.Ticks())
	var failed error
	for _, c := range charges {
		it := wire.ItemOf(c.As(core.Credit))
		s.fallback.Forget(&it)
		s.refusals.Forget(it.ID)
		if s.stocks.Concerns(c) && !isBan(c) {
			own := s.stocks.Retire(&c)
			if failed == nil {
				failed = s.resetBesideStocks(&it, own)
			}
			continue
		}
		it.Def = wire.Forget
		r.Items = append(r.Items, it)
	}
	if failed != nil || len(r.Items) == 0 {
		return failed
	}
	return s.send(ctx, r)
}

// sendInTurn is send for a new call, which other calls' answers may refuse while it waits for its turn.
func (s *backend) sendInTurn(ctx context.Context, r *wire.Request) error {
	pass, refused, err := s.refusals.Queue(ctx, r, s.Clock.Ticks)
	if refused || err != nil {
		return err
	}
	defer pass.Return()
	return s.send(ctx, r)
}

// send returns once Redis has answered r, or is not going to, or ctx has ended.
func (s *backend) send(ctx context.Context, r *wire.Request) error {
	conn := s.connection.Load()
	if conn == nil || s.awaitsJournal(r) {
		return pipeline.ErrNotRun
	}
	if spansPipelines(conn, r) {
		return s.sendInParts(conn, r)
	}
	return conn.PipelineOf(r.Items[0].Tag).Send(ctx, r)
}

func (s *backend) awaitsJournal(r *wire.Request) bool {
	tags := s.catchingUp.Load()
	return tags != 0 && slices.ContainsFunc(r.Items, func(it wire.Item) bool { return tags>>it.Tag&1 == 1 })
}

func spansPipelines(conn *pipeline.Connection, r *wire.Request) bool {
	tag := r.Items[0].Tag
	return len(conn.Pipelines) > 1 && slices.ContainsFunc(r.Items, func(it wire.Item) bool { return it.Tag != tag })
}
