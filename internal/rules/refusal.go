package rules

import (
	"cmp"

	"github.com/flyball/flyball/internal/httpx"
	"github.com/flyball/flyball/internal/observe"
	"github.com/flyball/flyball/internal/rules/config"
)

// An ownRefusal is a rule's config.Refusal made ready for requests. The zero value changes nothing.
type ownRefusal struct {
	status       int
	message, url string
}

func ownRefusalOf(source *config.Refusal) ownRefusal {
	if source == nil {
		return ownRefusal{}
	}
	own := ownRefusal{status: source.Status, message: source.Message}
	if source.URL != nil {
		own.url = source.URL.String()
	}
	return own
}

// refuse words the ticket's decision. A rule's own words are for a spent allowance, and would be
// untrue of a ban or an outage.
func (t *Ticket) refuse(verdict observe.Verdict) {
	t.Verdict = verdict
	if verdict == observe.Banned {
		t.Refusal = httpx.Banned(&t.Decision)
		return
	}
	t.Refusal = httpx.Refused(&t.Decision)
	if httpx.IsProvisional(&t.Decision) {
		return
	}
	for i := range t.Charges {
		if t.Charges[i].Limit == t.Decision.Limit {
			own, f := &t.rule(i).refusal, &t.Refusal
			f.Status, f.Message, f.URL = cmp.Or(own.status, f.Status), cmp.Or(own.message, f.Message), own.url
			return
		}
	}
}
