package checkapi

import (
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/internal/engine/core"
	"github.com/flyball/flyball/internal/httpx"
	"github.com/flyball/flyball/internal/rules"
)

var (
	notOpen   = httpx.Refusal{Status: http.StatusConflict, Code: "receipt_not_open", Message: core.ErrReceiptNotOpen.Error()}
	storeAway = httpx.Refusal{
		Status: http.StatusServiceUnavailable, RetryAfter: time.Second,
		Code: "rate_limit_unavailable", Message: "the store is away: send the receipt again later",
	}
)

// A settlement is the body of a call to settle. It gives the actual costs in one of two ways.
type settlement struct {
	Receipt string   `json:"receipt"`
	Costs   []cost   `json:"costs"`   // They are in the check's order, and null keeps an estimate.
	Charges []charge `json:"charges"` // Each names its rule and, if need be, its key.
}

// Settle corrects a check's charges to their actual costs, and frees its slots. Bad input leaves the receipt open.
func (a *API) Settle(w http.ResponseWriter, r *http.Request) {
	var body settlement
	if !read(w, r, maxSettlement, `{"receipt":"RECEIPT","costs":[1]}`, &body) {
		return
	}
	sealed, err := parseReceipt(body.Receipt)
	if err != nil {
		badRequest(err).Write(w)
		return
	}
	receipt, err := a.receipts.open(sealed)
	if err != nil {
		receiptFailure(err).Write(w)
		return
	}
	e := a.engine()
	corrections, err := receipt.corrections(e, &body)
	if err != nil {
		badRequest(err).Write(w)
		return
	}
	call := core.Receipt{At: receipt.At, Degraded: receipt.Degraded}
	settling := e.Settling(call, corrections)
	report := settling.Done
	settling.Done = func(results []core.Result) {
		a.free(e, receipt)
		report(results)
	}
	if err := receipt.use(settling); err != nil {
		receiptFailure(err).Write(w)
		return
	}
	write(w, http.StatusOK, map[string]bool{"settled": true})
}

func receiptFailure(err error) httpx.Refusal {
	if errors.Is(err, core.ErrReceiptNotOpen) {
		return notOpen
	}
	return storeAway
}

// corrections leaves out the costs that change nothing.
func (r *receipt) corrections(e *rules.Engine, s *settlement) (corrections []rules.Settlement, _ error) {
	if r.Holding != nil && len(s.Costs)+len(s.Charges) == 0 {
		return nil, nil
	}
	costs, err := s.costsOf(r.Estimates)
	if err != nil {
		return nil, err
	}
	for i, g := range r.Estimates {
		actual, err := costs[i].under(e, g.Rule)
		if err != nil {
			return nil, err
		}
		if actual == nil || g.Slot {
			continue
		}
		switch c, err := g.settlement(e, actual); {
		case err != nil:
			return nil, err
		case *actual == g.Cost:
		case g.State == 0 && e.IsTallied(&c):
			corrections = append(corrections, c)
		case g.State == 0 && !c.IsEnforced(): // Nothing was charged, and nothing would be.
		case c.Limit == flyball.Limit{} || stateOf(c.Limit) != g.State:
			c.Lapsed = true
			corrections = append(corrections, c)
		case c.Limit.Spec().Algorithm == flyball.AlgorithmLeakyBucket:
			return nil, fmt.Errorf("rule %q is a leaky bucket, whose turns cannot be settled", g.Rule)
		default:
			corrections = append(corrections, c)
		}
	}
	r.findPayer(e, corrections)
	return corrections, nil
}

// findPayer puts the corrections that name no caller under that of the check, as its own event did.
func (r *receipt) findPayer(e *rules.Engine, corrections []rules.Settlement) {
	caller := sync.OnceValue(func() rules.Settlement { return r.caller(e) })
	for i := range corrections {
		if corrections[i].NamesCaller() {
			continue
		}
		if payer := caller(); payer.NamesCaller() {
			corrections[i].ChargeTo(&payer)
		}
	}
}

// caller returns the first charge that names a client, or else the first that names a stranger, if any does.
func (r *receipt) caller(e *rules.Engine) (caller rules.Settlement) {
	for _, g := range r.Estimates {
		s, _ := g.settlement(e, nil) // A reload may have removed the rule.
		if s.NamesClient() {
			return s
		}
		if !caller.NamesCaller() {
			caller = s
		}
	}
	return caller
}

// costsOf returns the actual cost of each estimate, or none where the estimate stands.
func (s *settlement) costsOf(estimates []estimate) ([]cost, error) {
	switch {
	case (len(s.Costs) == 0) == (len(s.Charges) == 0):
		return nil, errors.New("give the actual costs either as costs or as charges")
	case len(s.Costs) == len(estimates):
		return s.Costs, nil
	case len(s.Costs) > 0:
		return nil, fmt.Errorf("costs lists %d, and the check had %d charges: give one for each, or null to keep its estimate",
			len(s.Costs), len(estimates))
	}
	costs := make([]cost, len(estimates))
	for i, actual := range s.Charges {
		at, err := findEstimate(estimates, costs, actual)
		if err != nil {
			return nil, fmt.Errorf("charges[%d] %w", i, err)
		}
		costs[at] = actual.Cost
	}
	return costs, nil
}

// findEstimate returns the first estimate that actual names, of those that have no cost yet.
func findEstimate(estimates []estimate, costs []cost, actual charge) (at int, _ error) {
	at = -1
	for i, g := range estimates {
		switch {
		case costs[i].isGiven() || g.Rule != actual.Rule || actual.Key != "" && g.Key != actual.Key:
		case at < 0:
			at = i
		case g.Key != estimates[at].Key:
			return 0, errors.New("needs its key, since the check charged that rule under several")
		}
	}
	switch {
	case at < 0:
		return 0, errors.New("is not on the receipt: name each of the check's charges at most once")
	case !actual.Cost.isGiven():
		return 0, errors.New("needs its actual cost")
	}
	return at, nil
}
