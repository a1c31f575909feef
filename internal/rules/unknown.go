package rules

import (
	"net/http"
	"slices"
	"strings"

	"github.com/flyball/flyball/internal/httpx"
)

// UnknownHeader lists what could not be learned of a request: its client, its address or its cost.
const UnknownHeader = "X-Flyball-Unknown"

// unknowns are what a decision could not learn.
type unknowns struct{ client, address, cost bool }

// HasUnknowns reports whether the decision rests on something that could not be learned.
func (t *Ticket) HasUnknowns() bool { return t.unknown != unknowns{} }

// TellUnknowns names those things in the header of the answer.
func (t *Ticket) TellUnknowns(answer http.Header) {
	if t.unknown.client {
		t.tellUnknown(answer, "client")
	}
	if t.unknown.address {
		t.tellUnknown(answer, "address")
	}
	if t.unknown.cost {
		t.tellUnknown(answer, "cost")
	}
}

// tellUnknown keeps the list on one line, since some proxies copy only the first.
func (t *Ticket) tellUnknown(answer http.Header, word string) {
	if t.engine.dialects == httpx.None {
		return
	}
	told := strings.Join(answer[UnknownHeader], ",")
	words := strings.FieldsFunc(told, func(r rune) bool { return r == ',' || r == ' ' })
	if !slices.Contains(words, word) {
		answer.Set(UnknownHeader, strings.Join(append(words, word), ", "))
	}
}

// tellMissingFigure covers the figures that only a header could have stated. Any other is missed too late for the answer.
func (t *Ticket) tellMissingFigure(answer http.Header) {
	lacks := func(m meter) bool { return !t.engine.rules[m.rule].Shadow && m.CannotState() }
	if !t.response.failed && !isGRPCError(answer) && slices.ContainsFunc(t.response.meters, lacks) {
		t.tellUnknown(answer, "cost")
	}
}
