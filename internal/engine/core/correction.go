package core

import (
	"cmp"
	"context"
)

// Correction returns the charge that takes what key has paid under limit from charged to actual.
func Correction(limit Limit, key string, charged, actual int64) Charge {
	if actual > charged {
		return limit.For(key).Times(actual - charged).As(Force)
	}
	return limit.For(key).Times(charged - actual).As(Credit)
}

// Correct applies corrections to the call of that receipt in one step, even if ctx has ended.
func Correct(ctx context.Context, store Store, receipt Receipt, corrections []Charge) error {
	return CorrectInto(ctx, store, receipt, corrections, make([]Result, len(corrections)))
}

// CorrectInto is Correct, and writes where each key then stands.
func CorrectInto(ctx context.Context, store Store, receipt Receipt, corrections []Charge, results []Result) error {
	// Only slots need the call's own ID. Any ID but 0 shows that there is a receipt, even one from the epoch.
	receipt.ID = cmp.Or(receipt.ID, 1)
	_, err := store.Apply(context.WithoutCancel(ctx), Call{Corrects: receipt}, corrections, results)
	return err
}
