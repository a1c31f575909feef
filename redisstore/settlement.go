package redisstore

import (
	"context"
	"errors"
	"slices"
	"strconv"

	"github.com/redis/rueidis"

	"github.com/flyball/flyball/internal/engine/core"
	"github.com/flyball/flyball/redisstore/internal/pipeline"
	"github.com/flyball/flyball/redisstore/internal/wire"
)

// mustExist is the life of marks that are a series' own. No settlement may make those anew.
const mustExist = "0"

var errSettlementLate = errors.New("the settlement did not reach Redis in time")

// A settlement is one attempt to use a receipt. It leaves nothing in this process that a new attempt would need.
type settlement struct {
	core.Settlement
	receipts *receiptStore
	conn     *pipeline.Connection
	series   core.SeriesID
	number   uint16
	requests []*wire.Request // There is one for each correction, since two may have the same key.
}

// Use implements core.ReceiptStore.
func (s *receiptStore) Use(id core.SeriesID, number uint16, wanted core.Settlement) error {
	st := &settlement{Settlement: wanted, receipts: s, conn: s.store.connection.Load(), series: id, number: number}
	if st.conn == nil {
		return pipeline.ErrNotRun
	}
	ticks := s.store.Clock.Ticks()
	for _, correction := range wanted.Corrections {
		st.add(wire.NewRequest(core.Call{Corrects: wanted.Of}, 0, ticks, correction))
	}
	isRemote := func(r *wire.Request) bool { return st.pipelineOf(r) != st.conn.Pipelines[0] }
	if len(st.requests) == 0 || slices.ContainsFunc(st.requests, isRemote) {
		return st.applyInParts()
	}
	return st.apply(st.requests, s.seriesKey(id), mustExist, st.report)
}

// add gives a key the limit that it first came with, since a batch takes only one for it.
func (st *settlement) add(r *wire.Request) {
	for _, earlier := range st.requests {
		if earlier.Items[0].ID == r.Items[0].ID {
			r.Items[0].Def = earlier.Items[0].Def
		}
	}
	st.requests = append(st.requests, r)
}

func (st *settlement) pipelineOf(r *wire.Request) *pipeline.Pipeline {
	return st.conn.PipelineOf(r.Items[0].Tag)
}

func (st *settlement) report() {
	results := make([]core.Result, len(st.requests))
	for i, r := range st.requests {
		results[i] = r.Items[0].Result
	}
	st.Done(results)
}

// applyInParts first marks the receipt in its series, which is all that 0.1.0 looks at, and notes it as unfinished.
// Each tag's part then has a mark of its own, so that another attempt does just the parts that are left.
func (st *settlement) applyInParts() error {
	store, series := st.receipts.store, st.receipts.seriesKey(st.series)
	unfinished := series + ":" + strconv.Itoa(int(st.number))
	life, err := st.run(0, wire.BeginScript, []string{series, unfinished}, nil, nil)
	if err != nil {
		return err
	}
	var byTag [len(wire.Tags)][]*wire.Request
	for _, r := range st.requests {
		byTag[r.Items[0].Tag] = append(byTag[r.Items[0].Tag], r)
	}
	for tag, part := range byTag {
		if len(part) == 0 {
			continue
		}
		marks := store.Names[tag] + "settled:" + nameOf(st.series)
		switch err := st.apply(part, marks, string(life), func() {}); {
		case errors.Is(err, core.ErrReceiptNotOpen):
			st.peek(part)
		case err != nil:
			return err
		}
	}
	_, err = st.run(0, wire.FinishScript, []string{unfinished}, nil, func(wire.Reply) { st.report() })
	if err == nil {
		st.report()
	}
	return err
}

// peek finds where the keys of a part stand that an earlier attempt applied. Only the report lacks that if it fails.
func (st *settlement) peek(part []*wire.Request) {
	for _, r := range part {
		look := wire.NewRequest(core.Call{}, 0, r.Ticks, r.Items[0].Charge.Times(0).As(core.Check))
		if st.receipts.store.send(context.Background(), look) == nil {
			r.Items[0].Result = look.Items[0].Result
		}
	}
}

// apply sets the receipt's bit in marks and makes the corrections, in one step. It calls applied if that happened:
// at once, or after a lost reply when Redis has told of it.
func (st *settlement) apply(requests []*wire.Request, marks, life string, applied func()) error {
	store, tag := st.receipts.store, requests[0].Items[0].Tag
	conclude := func() {
		for _, r := range requests {
			if it := &r.Items[0]; it.Unstored {
				store.journalCorrection(r, store.backgroundNow())
			} else if store.stocks.Concerns(it.Charge) {
				store.stocks.Note(&it.Charge, &it.Result, false, r.Ticks)
			}
		}
		applied()
	}
	concludeLate := func(answer wire.Reply) {
		if answer.Done() == 0 {
			return
		}
		for _, state := range wire.ReplayOf(requests, answer).States {
			store.refusals.Forget(state.ID)
		}
		conclude()
	}
	for isFull := false; ; isFull = true {
		var b wire.Batch
		b.Fill(requests)
		window := store.pageWindow(st.conn.PipelineOf(tag))
		window.Full = isFull
		keys, args := b.Encode(&store.Names, window, store.Lease)
		trip := wire.RoundTrip{Sent: store.Clock.RealTicks()}
		answer, err := st.run(tag, wire.SettleScript, append(slices.Clip(keys), marks), append(args, life), concludeLate)
		trip.Received = store.Clock.RealTicks()
		switch {
		case !isFull && pipeline.IsOutOfMemory(err):
			continue
		case err != nil:
			return err
		case answer.Done() == 0:
			st.conn.PipelineOf(tag).ClockAhead.Store(answer.Now() - trip.Received)
			return errSettlementLate
		}
		b.Replay(answer)
		store.noteBatch(&b, answer, trip)
		conclude()
		return nil
	}
}

// run runs a traced script about the receipt. A reply that is lost and found goes to late, unless the receipt was closed.
func (st *settlement) run(tag uint8, script *rueidis.Lua, keys, args []string, late func(wire.Reply)) (wire.Reply, error) {
	if st.conn.PipelineOf(tag).IsDown() {
		return nil, pipeline.ErrNotRun
	}
	store, tracer := st.receipts.store, st.receipts.takeTracer(tag)
	defer st.receipts.returnTracer(tag, tracer)
	args = append(args, strconv.Itoa(secretSize+int(st.number/8)), strconv.Itoa(1<<(st.number%8)))
	keys, args = tracer.Attach(&store.Names, tag, keys, args)
	answer, err := st.conn.Eval(store.Timeout, script, keys, args...).AsBytes()
	if string(answer) == wire.ReceiptClosed {
		return nil, core.ErrReceiptNotOpen
	}
	if err != nil && !pipeline.WroteNothing(err) {
		store.doubts.add(doubt{tracer.Lose(), tag, func(what outcome, answer wire.Reply) {
			if what == ran && late != nil && string(answer) != wire.ReceiptClosed {
				late(answer)
			}
		}})
	}
	return answer, err
}
