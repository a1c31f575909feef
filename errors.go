package flyball

import (
	"context"
	"errors"
	"fmt"

	"github.com/flyball/flyball/internal/engine/core"
)

// The errors that this package returns wrap these. Test for them with errors.Is.
var (
	// ErrInvalidLimit means that [NewLimit] cannot make a limit from a Spec.
	ErrInvalidLimit = core.ErrInvalidLimit

	// ErrInvalidCharge means that a call was malformed, and nothing was charged.
	ErrInvalidCharge = errors.New("invalid charge")

	// ErrOverloaded means that too many calls already wait, and nothing was charged. No store
	// returns it: a call that finds the backlog for Redis full follows its failure mode.
	ErrOverloaded = core.ErrOverloaded

	// ErrNeverFits means that [Limiter.Wait] was given a cost above a limit's capacity.
	ErrNeverFits = errors.New("the cost exceeds the limit")

	// ErrDeadlineTooNear means that [Limiter.Wait] would outlast its context. It also matches context.DeadlineExceeded.
	ErrDeadlineTooNear = fmt.Errorf("the wait would be too long: %w", context.DeadlineExceeded)

	// ErrNotAdmitted means that [Limiter.Settle] was given a charge that the decision did not pay.
	ErrNotAdmitted = errors.New("the decision admitted no charge")

	// ErrSettled means that [Limiter.Settle] has already corrected that charge.
	ErrSettled = errors.New("the charge is already settled")
)
