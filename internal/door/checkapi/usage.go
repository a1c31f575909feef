package checkapi

import "github.com/flyball/flyball/internal/rules"

// usagesOf returns the usage of each of a request's count charges. It is nil for one that is unlimited or was not judged.
func usagesOf(ticket *rules.Ticket, count int) []*rules.Usage {
	usages := make([]*rules.Usage, count)
	charges, results := ticket.Judged()
	for i := range charges {
		if met := &ticket.Met[i]; met.Role == rules.Main {
			usages[met.Input] = new(rules.UsageOf(charges[i].Limit, &results[i], ticket.Decision.Time()))
		}
	}
	return usages
}
