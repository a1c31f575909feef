package checkapi

import (
	"errors"
	"hash/crc32"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/internal/engine/core"
	"github.com/flyball/flyball/internal/rules"
	"github.com/flyball/flyball/internal/rules/config"
)

// A receipt says what a check charged. It holds the keys, so it travels only sealed.
type receipt struct {
	Expires   int64      `json:"e"`          // It is in Unix microseconds.
	At        int64      `json:"t"`          // It is the store's time.
	Degraded  bool       `json:"d,omitzero"` // Some charges are not in the keys' own state.
	Estimates []estimate `json:"g"`          // There is one for each charge of the check.
	Holding   *holding   `json:"h,omitzero"`

	serial serial            // It is set once the receipt is opened.
	store  core.ReceiptStore // This store has the receipt's series.
}

type estimate struct {
	Rule  string `json:"r"`
	Key   string `json:"k"`
	Plan  string `json:"p,omitzero"`
	State uint32 `json:"s,omitzero"` // It comes from stateOf, and is 0 if nothing was charged.
	Cost  int64  `json:"c,omitzero"`
	Slot  bool   `json:"o,omitzero"` // The rule is concurrent, so there is no cost to correct.

	ChargedPlan string `json:"q,omitzero"` // Plan is only what the caller gave.
	Cycle       int64  `json:"y,omitzero"` // It is a config.CycleStart.
}

// settlement returns what would correct the estimate to an actual cost.
func (g *estimate) settlement(e *rules.Engine, actual *int64) (rules.Settlement, error) {
	named := rules.Named{Rule: g.Rule, Key: g.Key, Plan: g.Plan, Cost: actual}
	s, err := e.SettlementOf(named, rules.Terms{Plan: g.ChargedPlan, Cycle: config.CycleStart(g.Cycle)})
	s.Paid = g.Cost
	return s, err
}

// receipts issues and opens them.
type receipts struct {
	now    func() time.Time
	shared *issuer // It is nil unless the store is a fleet's.
	local  *issuer // It is for charges that were made in this process.
}

func newReceipts(store core.Store, now func() time.Time) receipts {
	local := &localReceiptStore{now: now, series: map[core.SeriesID]*storedSeries{}}
	rs := receipts{now: now, local: &issuer{store: local}}
	if fleet, ok := store.(interface{ ReceiptStore() core.ReceiptStore }); ok {
		rs.shared = &issuer{store: fleet.ReceiptStore()}
	}
	return rs
}

// issue returns the receipt of a check that was admitted.
func (rs receipts) issue(charges []rules.Named, ticket *rules.Ticket, held *holding) string {
	now := rs.now()
	r := receipt{
		Expires: now.Add(ReceiptLife).UnixMicro(), At: ticket.Decision.Time().UnixMicro(),
		Degraded: ticket.Decision.Degraded, Estimates: make([]estimate, len(charges)),
	}
	r.Holding = held
	for i, n := range charges {
		terms := ticket.TermsOf(i)
		r.Estimates[i] = estimate{Rule: n.Rule, Key: n.Key, Plan: n.Plan, ChargedPlan: terms.Plan, Cycle: int64(terms.Cycle)}
		r.Estimates[i].Slot = held != nil && isConcurrent(ticket.Engine(), n.Rule)
	}
	for i, met := range ticket.Met {
		switch g := &r.Estimates[met.Input]; {
		case met.Role == rules.Unlimited:
			g.Cost = met.Paid()
		case met.Role == rules.Main && ticket.Results[i].Fits:
			g.State, g.Cost = stateOf(ticket.Charges[i].Limit), ticket.Charges[i].Cost()
		}
	}
	content, _ := json.Marshal(&r) // Its text came as JSON, so this cannot fail.
	if rs.shared != nil && !r.Degraded && (held == nil || held.Local == 0) {
		if text, ok := rs.shared.issue(content, now); ok {
			return text
		}
	}
	text, _ := rs.local.issue(content, now)
	return text
}

// open reads a receipt, and does not use it up.
func (rs receipts) open(sealed sealedReceipt) (*receipt, error) {
	r := &receipt{serial: sealed.serial, store: rs.local.store}
	content, err := sealed.unseal(r.store)
	if errors.Is(err, core.ErrReceiptNotOpen) && rs.shared != nil {
		r.store = rs.shared.store
		content, err = sealed.unseal(r.store)
	}
	if err != nil {
		return nil, err
	}
	if json.Unmarshal(content, r) != nil || rs.now().UnixMicro() >= r.Expires {
		return nil, core.ErrReceiptNotOpen
	}
	return r, nil
}

// use applies the settlement once, on all the instances together. See core.ReceiptStore.
func (r *receipt) use(settlement core.Settlement) error {
	return r.store.Use(r.serial.series, r.serial.number, settlement)
}

// stateOf changes when a reload gives a rule new, empty state, where an earlier estimate is not to be corrected.
func stateOf(limit flyball.Limit) uint32 {
	return crc32.ChecksumIEEE(core.DefOf(limit).AppendIdentity(make([]byte, 0, 64))) | 1
}
