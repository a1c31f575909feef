// Package usage learns the real cost of a response as it passes: from a header, a trailer, the
// bytes sent, or a field of its JSON. It only watches: it holds nothing back and changes nothing,
// and its memory does not depend on the size of the body.
package usage

import (
	"math"
	"net/http"
	"slices"
	"strings"

	"github.com/flyball/flyball/internal/cost/jsonscan"
	"github.com/flyball/flyball/internal/money"
)

// Prepare changes a request's header so that the client cannot ask for a response that hides its JSON.
func (s Source) Prepare(request http.Header) {
	if s.root != nil {
		jsonscan.Prepare(request)
	}
}

// A Meter watches one response. Always end it with Finish, which frees it.
type Meter struct {
	source   Source
	currency money.Currency
	readings []reading // They are parallel to the source's terms.
	bytes    int64
	body     *jsonscan.Body
}

// A reading is what a response has said of one term.
type reading struct {
	record  figure // It is that of the current record.
	pending figure // It is that of the current document, which may yet prove malformed.
	last    figure
}

// A figure is a cost, if ok.
type figure struct {
	value  int64
	ok     bool
	offset int
}

// Start begins to watch a response, given its final header. With a currency, figures are amounts.
func (s Source) Start(response http.Header, currency money.Currency) *Meter {
	m := &Meter{source: s, currency: currency, readings: make([]reading, len(s.terms))}
	for i, t := range s.terms {
		if t.kind == fromHeader {
			m.readings[i].last = m.lastFigure(response[t.name])
		}
	}
	if s.root != nil {
		m.body = jsonscan.NewBody(response, s.root, m)
	}
	return m
}

// Write shows the meter the next bytes of the body, as they were sent. It never fails.
func (m *Meter) Write(p []byte) (int, error) {
	m.bytes += int64(len(p))
	if m.body != nil {
		m.body.Write(p)
	}
	return len(p), nil
}

// Visit implements [jsonscan.Visitor].
func (m *Meter) Visit(node *jsonscan.Node, v *jsonscan.Value) {
	at := &m.source.places[node.Tag]
	for _, i := range at.is {
		f := figure{offset: v.Start}
		if v.Kind == jsonscan.Number {
			f.value, f.ok = m.currency.Parse(string(v.Text()))
		}
		m.readings[i].record = f
	}
	for _, i := range at.above {
		r := &m.readings[i]
		if r.record.offset < v.Start { // It was under an earlier key of the same name, or in a malformed document.
			r.record = figure{}
		}
		if node.Tag == recordPlace && r.record.ok {
			r.pending = r.record
		}
		if v.Depth == 0 && r.pending.ok && r.pending.offset > v.Start {
			r.last = r.pending
		}
	}
}

// Finish returns the cost that the response has stated, or false if it stated no valid one.
// A trailer is looked up in trailers, with or without [http.TrailerPrefix].
func (m *Meter) Finish(trailers http.Header) (cost int64, ok bool) {
	sound := m.body != nil && m.body.Close()
	terms := m.source.terms
	for i, t := range terms {
		if ok && t.sum != terms[i-1].sum {
			break
		}
		f := m.readings[i].last
		switch {
		case t.kind == fromBytes:
			f = figure{value: m.bytes, ok: true}
		case t.kind == fromTrailer:
			f = m.lastFigure(trailerValues(trailers, t.name))
		case t.kind == fromJSON && !sound:
			continue
		}
		cost, ok = cost+min(f.value, math.MaxInt64-cost), ok || f.ok
	}
	return cost, ok
}

// CannotState reports whether the header already shows that the response will state no cost.
func (m *Meter) CannotState() bool {
	for i, t := range m.source.terms {
		if t.kind != fromHeader || m.readings[i].last.ok {
			return false
		}
	}
	return true
}

// SawLastEvent reports whether the event that ends a stream has passed.
func (m *Meter) SawLastEvent() bool { return m.body != nil && m.body.SawLastEvent() }

func trailerValues(trailers http.Header, wanted string) (values []string) {
	for name, v := range trailers {
		if strings.EqualFold(strings.TrimPrefix(name, http.TrailerPrefix), wanted) {
			values = append(values, v...)
		}
	}
	return values
}

func (m *Meter) lastFigure(values []string) figure {
	for _, v := range slices.Backward(values) {
		if value, ok := m.currency.Parse(strings.TrimSpace(v)); ok {
			return figure{value: value, ok: true}
		}
	}
	return figure{}
}
