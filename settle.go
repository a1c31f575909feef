package flyball

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"sync"

	"github.com/flyball/flyball/internal/engine/core"
)

// Settle corrects a charge that d paid to its actual cost, in the store that admitted it, even if ctx has
// ended. Extra cost is charged now, into debt if need be. A refund never overfills a bucket, and never
// credits a later window. Leaky buckets and concurrency limits cannot be settled.
//
// Pass the charge as it was made, with its Times; if the call had several to one limit and key, pass one with
// their sum. Any other charge, or another Limiter's decision, fails with [ErrNotAdmitted] and changes nothing.
// Settle each charge once. A repeat fails with [ErrSettled], unless 65,536 others came in between.
func (l *Limiter) Settle(ctx context.Context, d Decision, charge Charge, actual int64) error {
	if _, err := inspect([]Charge{charge}); err != nil {
		return err
	}
	def, hash := core.DefOf(charge.Limit), l.hashOf(&charge)
	receipt := core.Receipt{At: d.chargedAt, ID: uint64(d.callID), Degraded: d.Degraded}
	switch {
	case actual < 0:
		return fmt.Errorf("%w: negative cost %d for limit %q", ErrInvalidCharge, actual, def.Spec.Name)
	case !def.Kind.CanSettle():
		return fmt.Errorf("%w: limit %q is a %s, which cannot be settled", ErrInvalidCharge, def.Spec.Name, def.Spec.Algorithm)
	case !d.Allowed || charge.Mode() == Check || charge.Mode() == Credit:
		return ErrNotAdmitted
	case !d.paid(l.markOf(hash, charge.Cost())):
		return fmt.Errorf("%w of %d to that key under limit %q", ErrNotAdmitted, charge.Cost(), def.Spec.Name)
	case !l.settled.add(settlement{receipt, hash}):
		return ErrSettled
	case actual == charge.Cost():
		return nil
	}
	correction := core.Correction(core.Limit(charge.Limit), charge.Key, charge.Cost(), actual)
	if actual < charge.Cost() {
		defer l.lines.reconsider(correction)
	}
	return core.Correct(ctx, l.store, receipt, []core.Charge{correction})
}

// Cancel gives up an admitted call whose work never began, as when its caller leaves a leaky bucket's queue.
// Pass the charges of the call. Cancel frees its slots, and refunds its quotas and other limits of a day or more,
// even if ctx has ended. Shorter limits stay charged, since they damp retries, and a turn in a queue goes unused.
// It does nothing for a refusal, or a second time.
func (l *Limiter) Cancel(ctx context.Context, d Decision, charges ...Charge) error {
	charges, err := sum(charges)
	if err != nil {
		return err
	}
	failed := l.Release(ctx, d)
	for _, c := range charges {
		if !d.Allowed || !core.DefOf(c.Limit).IsQuota() || c.Mode() > Shadow {
			continue
		}
		err := l.Settle(ctx, d, c, 0)
		didNotFit := c.Mode() == Shadow && errors.Is(err, ErrNotAdmitted)
		if !didNotFit && !errors.Is(err, ErrSettled) {
			failed = errors.Join(failed, err)
		}
	}
	return failed
}

// Release gives back the slots that d holds under [Concurrent] limits, even if ctx has ended.
// It does nothing if there are none, or a second time, so it is safe to defer.
func (l *Limiter) Release(ctx context.Context, d Decision) error {
	if d.extras == nil {
		return nil
	}
	return l.release(ctx, d.chargedAt, d.extras)
}

func (l *Limiter) release(ctx context.Context, at int64, held *extras) (failed error) {
	if held.released.Swap(true) {
		return nil
	}
	for i, credits := range held.credits {
		if len(credits) > 0 {
			receipt := core.Receipt{At: at, ID: held.callID, Degraded: i > 0}
			failed = errors.Join(failed, core.Correct(ctx, held.store, receipt, credits))
			l.lines.reconsider(credits...)
		}
	}
	return failed
}

type settlement struct {
	receipt core.Receipt
	charge  uint64 // This is a hash of the limit and the key.
}

// A recentSet remembers at least the last recentSettlements, and at most twice as many.
type recentSet struct {
	mu           sync.Mutex
	newer, older map[uint64]struct{}
}

const recentSettlements = 1 << 16

// add reports whether s is new.
func (r *recentSet) add(s settlement) bool {
	sum := maphash.Comparable(hashSeed, s)
	r.mu.Lock()
	defer r.mu.Unlock()
	_, inNewer := r.newer[sum]
	if _, inOlder := r.older[sum]; inNewer || inOlder {
		return false
	}
	if r.newer == nil || len(r.newer) == recentSettlements {
		r.newer, r.older = map[uint64]struct{}{}, r.newer
	}
	r.newer[sum] = struct{}{}
	return true
}
