package checkapi

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/internal/answer"
	"github.com/flyball/flyball/internal/rules"
)

var (
	noVoucher = answer.Refusal{Status: http.StatusConflict, Code: "receipt_not_open", Message: errNoVoucher.Error()}
	storeAway = answer.Refusal{
		Status: http.StatusServiceUnavailable, RetryAfter: time.Second, Code: "rate_limit_unavailable", Message: "the store is away: send the receipt again later",
	}
)

// A correction is the arguments of Limiter.Settle.
type correction struct {
	decision flyball.Decision
	guess    flyball.Charge
	actual   int64
}

// Settle corrects a check's charges to their actual costs. Bad input leaves the receipt open.
func (a *API) Settle(w http.ResponseWriter, r *http.Request) {
	text, actuals, ok := read[string](w, r)
	if !ok {
		return
	}
	e := a.engine()
	var corrections []correction
	receipt, err := parseReceipt(text)
	if err == nil {
		corrections, err = receipt.corrections(e, actuals)
	}
	if err != nil {
		badRequest(err).Write(w)
		return
	}
	ctx := context.WithoutCancel(r.Context())
	err = a.vouchers.redeem(ctx, text, receipt.Local)
	for _, c := range corrections {
		if err == nil {
			err = e.Limiter().Settle(ctx, c.decision, c.guess, c.actual)
		}
	}
	switch {
	case errors.Is(err, errNoVoucher):
		noVoucher.Write(w)
	case errors.Is(err, errStoreAway):
		storeAway.Write(w)
	case err != nil:
		answer.Failed(err).Write(w)
	default:
		write(w, http.StatusOK, map[string]bool{"settled": true})
	}
}

// corrections pairs each of actuals with a guess, and leaves out those that change nothing.
func (r receipt) corrections(e *rules.Engine, actuals []rules.Named) (corrections []correction, _ error) {
	open := slices.Clone(r.Guesses)
	for i, n := range actuals {
		owner := r.owner(n)
		at := slices.IndexFunc(open, func(g guess) bool { return g.Owner == owner })
		if at < 0 {
			return nil, fmt.Errorf("charges[%d] is not on the receipt: give the rule and key as in the check, once", i)
		}
		if n.Cost == nil {
			return nil, fmt.Errorf("charges[%d] needs its actual cost", i)
		}
		g := open[at]
		open[at].Owner, n.Plan = "", g.Plan
		switch limit, key, err := e.LimitAndKey(n); {
		case err != nil:
			return nil, err
		case limit == flyball.Limit{} || stateOf(limit) != g.State || *n.Cost == g.Cost:
		case limit.Spec().Algorithm == flyball.AlgorithmLeakyBucket:
			return nil, fmt.Errorf("rule %q is a leaky bucket, whose booked places cannot be settled", n.Rule)
		default:
			corrections = append(corrections, correction{r.decision(at), limit.For(key).Times(g.Cost), *n.Cost})
		}
	}
	return corrections, nil
}
