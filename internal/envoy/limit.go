package envoy

import "github.com/flyball/flyball"

// Limit returns what the rule charges, unless it is unlimited.
func (r *Rule) Limit() (limit flyball.Limit, limited bool) { return r.limit, !r.unlimited }
