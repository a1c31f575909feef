package admin

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/flyball/flyball/internal/rules/operator"
)

// A Grant says what became of a top-up.
type Grant struct {
	Rule     string `json:"rule"`
	Amount   string `json:"amount"` // It is written for people.
	ID       string `json:"id"`
	Repeated bool   `json:"repeated"` // The id had been used, so nothing more was granted.
}

// An Amount is a JSON number, or text such as "5k" or "$5".
type Amount string

// UnmarshalJSON keeps the digits of a number as they were written.
func (a *Amount) UnmarshalJSON(data []byte) error {
	if len(data) > 0 && data[0] == '"' {
		return json.Unmarshal(data, (*string)(a))
	}
	*a = Amount(data)
	return nil
}

// NewOrderID returns an id for a top-up that was given none.
func NewOrderID() string { return strings.ToLower(rand.Text()) }

func (h *Handler) grant(ctx context.Context, r *http.Request, request KeyRequest) (Report, error) {
	switch {
	case request.Amount == "":
		return Report{}, invalid(`say how much to grant, such as "amount":5000`)
	case request.Limit != "" || request.For != "":
		return Report{}, invalid("only an override takes a limit and a duration: a top-up lasts until the period ends")
	}
	engine := h.policy.Load().Engine
	subject, stranger, err := h.meet(ctx, engine, request)
	if err == nil {
		err = stranger.objection()
	}
	if err != nil {
		return Report{}, err
	}
	id := cmp.Or(strings.TrimSpace(request.ID), NewOrderID())
	topUp, err := operator.Of(engine).Grant(ctx, subject, string(request.Amount), id)
	if errors.Is(err, operator.ErrBadSubject) {
		return Report{}, err
	}
	if !topUp.Repeated {
		h.audit(r, Action{Action: "grant", Client: topUp.Label, Rule: topUp.Rule, Amount: topUp.Amount, ID: id}, err)
	}
	var report Report
	if err == nil {
		report, err = h.report(ctx, engine, subject)
	}
	if err != nil {
		return Report{}, fmt.Errorf("%w; send it again with the id %s, which works only once", err, id)
	}
	report.Grant = &Grant{Rule: topUp.Rule, Amount: topUp.Amount, ID: id, Repeated: topUp.Repeated}
	return report, nil
}

// String says what happened, in a sentence.
func (g Grant) String() string {
	if g.Repeated {
		return fmt.Sprintf("The top-up %s was already granted, so nothing changed.", g.ID)
	}
	return fmt.Sprintf("Granted %s more under %s until the period ends, as the top-up %s.", g.Amount, g.Rule, g.ID)
}
