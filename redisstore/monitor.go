package redisstore

import (
	"errors"
	"fmt"
	"time"

	"github.com/redis/rueidis"

	"github.com/flyball/flyball/redisstore/internal/dial"
	"github.com/flyball/flyball/redisstore/internal/pipeline"
	"github.com/flyball/flyball/redisstore/internal/wire"
)

const (
	beatEvery  = 400 * time.Millisecond // also how often overrides are checked
	probeEvery = 200 * time.Millisecond

	// silentFor is how long an instance that stopped beating is still counted.
	silentFor = 6 * time.Second
)

// monitor checks on Redis, writes the journal back and sweeps, until the store is closed.
func (s *backend) monitor() {
	wasDegraded := s.degraded.Load()
	for s.rest(wasDegraded) {
		wasDegraded = s.degraded.Load()
		err := s.check()
		if wasDegraded && dial.IsMisconfiguration(err) {
			s.log.Error("Redis turns flyball away; limits stay degraded until that is put right", dial.Explain(err))
		}
		if err != nil {
			s.noteOutage(err)
		}
		if wasDegraded && !s.degraded.Load() { // A process that ended after this one started may have left a file.
			s.restoreJournals()
		}
		if !s.Clock.IsReplaced() {
			s.refusals.Sweep(s.Clock.RealTicks())
		}
		s.fallback.Sweep(s.backgroundNow())
		s.reportDropped()
	}
}

// rest waits for the next check, and reports false if the store closes first. A new outage is probed at once, so
// that a short stall of Redis degrades no longer than it lasts; but a Redis that keeps failing is left some peace.
func (s *backend) rest(wasDegraded bool) bool {
	pause, outage := beatEvery, s.outageBegan
	if wasDegraded {
		pause, outage = probeEvery, nil
	}
	select {
	case <-s.closing:
		return false
	case <-outage:
	case <-time.After(pause):
	}
	return true
}

// check connects if need be, closes the breakers that it can, writes the journal back, and beats.
func (s *backend) check() error {
	if s.connection.Load() == nil {
		client, err := s.dial()
		if err != nil {
			return err
		}
		s.connection.Store(pipeline.Connect(s.Config, client))
	}
	conn := s.connection.Load()
	err := s.catchUp(conn)
	isFar := errors.Is(err, pipeline.ErrTooSlow)
	if err != nil && !isFar && s.OwnsClient && conn.CountDown() == len(conn.Pipelines) {
		// The address may lead elsewhere by now, as after a failover that left connections open.
		s.connection.Store(nil)
		conn.Close()
		return err
	}
	if first := conn.Pipelines[0]; !first.IsDown() || isFar {
		sent := time.Now()
		beatErr := s.beat(conn)
		if answer, answered := rueidis.IsRedisErr(beatErr); beatErr != nil && (!answered || !answer.IsTryAgain()) {
			first.Trip(beatErr)
			return beatErr
		}
		if isFar {
			s.noteDistance(time.Since(sent))
		}
		s.checkForLoss(conn)
	}
	s.noteRecovery(conn)
	return err
}

// catchUp probes, and writes the journal back. Calls stay off a pipeline that has come back
// until then, since Redis would judge them without what their keys have spent meanwhile.
func (s *backend) catchUp(conn *pipeline.Connection) error {
	var down uint32
	for tag := range uint8(len(wire.Tags)) {
		if conn.PipelineOf(tag).IsDown() {
			down |= 1 << tag
		}
	}
	s.catchingUp.Store(down)
	err := conn.Probe()
	if ahead := conn.Pipelines[0].ClockAhead.Load(); ahead != 0 {
		s.clockAhead.Store(ahead)
	}
	isFar := errors.Is(err, pipeline.ErrTooSlow)
	s.writeBack(conn, isFar)
	s.catchingUp.Store(0)
	if down != 0 && err == nil { // This takes what was admitted during the last round trip.
		s.writeBack(conn, false)
	}
	return err
}

// noteDistance names the round trip to a Redis that answers, but too slowly for any call.
func (s *backend) noteDistance(roundTrip time.Duration) {
	if roundTrip > s.Timeout {
		s.log.Warn("Redis is too far away to decide in time, so limits are degraded; raise the store's timeout",
			"round_trip", roundTrip.Round(time.Millisecond), "timeout", s.Timeout)
	}
}

func (s *backend) beat(conn *pipeline.Connection) error {
	keys := []string{s.Names.Shared("instances"), s.Names.Shared("overrides")}
	args := []string{s.name, fmt.Sprint(silentFor.Seconds()), fmt.Sprint(conn.Pipelines[0].GivenTime())}
	answer, err := conn.Eval(s.Patience(), wire.HeartbeatScript, keys, args...).ToArray()
	if err != nil {
		return err
	}
	if len(answer) != 2 {
		return fmt.Errorf("a heartbeat of %d values makes no sense", len(answer))
	}
	count, _ := answer[0].AsInt64()
	version, _ := answer[1].ToString()

	// After an outage, the others may not have been heard from yet.
	steady := !s.degraded.Load() && s.Clock.RealTicks()-s.recoveredAt.Load() > silentFor.Microseconds()
	if steady || count > s.counted.Load() {
		s.counted.Store(count)
	}
	return s.refreshOverrides(conn, version)
}

func (s *backend) noteOutage(cause error) {
	s.transition.Lock()
	defer s.transition.Unlock()
	if !s.degraded.Swap(true) && s.opened.Load() {
		s.logOutage(cause)
		select {
		case s.outageBegan <- struct{}{}:
		default:
		}
	}
}

func (s *backend) logOutage(cause error) {
	s.options.Logger.Warn("Redis is out of reach; limits are degraded",
		"on_failure", s.fallback.OnFailure, "instances", s.instances(), "cause", dial.Explain(cause))
}

func (s *backend) noteRecovery(conn *pipeline.Connection) {
	s.transition.Lock()
	defer s.transition.Unlock()
	if conn.CountDown() == 0 && s.degraded.Swap(false) {
		s.recoveredAt.Store(s.Clock.RealTicks())
		s.options.Logger.Info("Redis is back; limits are shared again")
	}
}
