package checkapi

import (
	"context"
	"crypto/sha256"
	"errors"
	"time"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/internal/core"
)

// ReceiptLife is how long a receipt can be settled.
const ReceiptLife = time.Hour

// A voucher is an entry of voucherMark in a sliding log, under the hash of a receipt. Redeeming adds 1 and
// reads the sum in one atomic step, so exactly one caller sees voucherMark + 1. That needs no shared secret.
const voucherMark = 1_000_000_000

// No rule has this limit's name, since theirs cannot start with a slash.
var voucherLimit, _ = flyball.NewLimit(flyball.Spec{
	Name: "/receipt", Algorithm: flyball.AlgorithmSlidingLog, Limit: core.MaxAmount, Period: ReceiptLife, OnFailure: flyball.FailDeny,
})

var (
	errNoVoucher = errors.New("the receipt is already settled, has expired, or was not issued here")
	errStoreAway = errors.New("the store is away")
)

// vouchers remembers the receipts that are open.
type vouchers struct {
	shared *flyball.Limiter // nil unless the store is a fleet's
	local  *flyball.Limiter // for charges made in this process; apart, so that receipts never crowd out keys
}

func newVouchers(limiter *flyball.Limiter, now func() time.Time) *vouchers {
	v := &vouchers{local: flyball.New(flyball.Config{Now: now})}
	if limiter.Store().Stats().Shared {
		v.shared = limiter
	}
	return v
}

func voucherFor(text string) flyball.Charge {
	sum := sha256.Sum256([]byte(text))
	return voucherLimit.For(string(sum[:])).As(flyball.Force)
}

// issue returns the text of r, vouched for.
func (v *vouchers) issue(ctx context.Context, r receipt) string {
	if v.shared != nil && !r.Degraded {
		text := r.String()
		if d, err := v.shared.Allow(ctx, voucherFor(text).Times(voucherMark)); err == nil && !d.Degraded {
			return text
		}
	}
	r.Local = true
	text := r.String()
	_, _ = v.local.Allow(ctx, voucherFor(text).Times(voucherMark)) // memory never fails
	return text
}

// redeem returns nil once for each text that issue returned.
func (v *vouchers) redeem(ctx context.Context, text string, local bool) error {
	limiter, voucher := v.shared, voucherFor(text)
	if local || limiter == nil {
		limiter = v.local
	}
	d, err := limiter.Allow(ctx, voucher)
	if err != nil || d.Degraded {
		return errStoreAway
	}
	_ = limiter.Reset(ctx, voucher) // only frees the room early
	if d.Remaining != voucherLimit.Capacity()-voucherMark-1 {
		return errNoVoucher
	}
	return nil
}
