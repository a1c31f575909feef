package rules

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/flyball/flyball/internal/cost/items"
	"github.com/flyball/flyball/internal/httpx/buffered"
)

// A quote is what a request costs under one rule, until its response says otherwise.
type quote struct {
	cost    int64
	missing bool            // The body lacks the field that should give the cost.
	err     *buffered.Error // The cost cannot be known, so only a shadow rule may charge it.
}

func (t *Ticket) quote(r *rule, req *Request) (q quote) {
	switch {
	case r.forLLM:
		q = t.quoteCall(r, req)
	case req.Cost == nil:
		q = t.quoteBody(r, req)
	}
	if req.Cost != nil {
		q.cost = *req.Cost
	}
	if req.CostOf != nil {
		if logged, stated := req.CostOf(r.index); stated {
			q.cost = logged
		}
	}
	return q
}

// quoteBody returns the rule's own cost, unless the body gives one.
func (t *Ticket) quoteBody(r *rule, req *Request) (q quote) {
	var err error
	switch {
	case !r.use.cost || req.HTTP == nil || t.preflight:
		q.cost = r.cost(&t.target)
	case r.Cost.Items:
		q.cost, err = items.Count(req.HTTP, t.bodyOf(req))
	default:
		q, err = t.quoteField(r, req)
	}
	q.err, _ = errors.AsType[*buffered.Error](err)
	return q
}

// quoteField charges at least one unit, so that no request passes a limit that is spent.
func (t *Ticket) quoteField(r *rule, req *Request) (quote, error) {
	q, name := quote{cost: 1}, r.Cost.Field
	fields, err := t.bodyFields(req)
	if err != nil {
		return q, err
	}
	figure, err := fields.Figure(name)
	cost, valid := r.Currency().Parse(figure)
	switch {
	case err != nil:
	case figure == "":
		q.missing = true
		t.unknown.cost = t.unknown.cost || !r.Shadow && r.Settle == nil // With settle, the response may yet state it.
		t.engine.log.Warn("a request did not state its cost, so the least was charged", "rule", r.Name, "field", name)
	case !valid:
		message := fmt.Sprintf("The field %q must be a number that is not negative.", name)
		err = &buffered.Error{Status: http.StatusBadRequest, Code: "invalid_body", Message: message}
	}
	q.cost = max(cost, q.cost)
	return q, err
}
