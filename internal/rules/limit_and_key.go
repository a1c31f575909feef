package rules

import (
	"fmt"

	"github.com/flyball/flyball"
)

// LimitAndKey returns where Charge would put n, without asking the store. The Limit is zero if n is unlimited.
func (e *Engine) LimitAndKey(n Named) (flyball.Limit, string, error) {
	var o Outcome
	o.begin(e)
	if err := e.addNamed(&n, 0, &o); err != nil {
		return flyball.Limit{}, "", fmt.Errorf("%w: %w", ErrBadCharge, err)
	}
	if len(o.Charges) == 0 {
		return flyball.Limit{}, "", nil
	}
	return o.Charges[0].Limit, o.Charges[0].Key, nil
}
