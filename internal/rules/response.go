package rules

import (
	"context"
	"net/http"
	"slices"
	"strconv"

	"github.com/flyball/flyball/internal/cost/llm"
	"github.com/flyball/flyball/internal/cost/usage"
)

// A response is what a ticket has seen of the answer to its request.
type response struct {
	ctx     context.Context // It is the request's.
	upgrade bool
	header  http.Header
	failed  bool
	unsent  int64 // It is what Content-Length has promised and has yet to pass, or negative.
	meters  []meter
	call    *llm.Meter // All rules with settle: llm share it.
}

type meter struct {
	*usage.Meter
	rule   int
	cost   int64
	stated bool
}

// Estimates reports whether the response may correct a charge. The door must then call
// [Ticket.Expect], and show the response to the ticket, which is an httpx.Watcher.
func (t *Ticket) Estimates() bool { return t.estimates }

// Expect changes a request's header so that its response cannot hide a figure.
func (t *Ticket) Expect(ctx context.Context, request http.Header) {
	t.response.ctx, t.response.upgrade = ctx, request["Upgrade"] != nil
	for i := range t.Met {
		if t.isOpen(i) && t.rule(i).Settle != nil {
			t.rule(i).Settle.Prepare(request)
		}
	}
}

// SawHeader refunds the rules that do not count such a response. It does so before the client can see
// the status, so that the next request finds the refund made. After a hang-up, a status says nothing of the attempt.
func (t *Ticket) SawHeader(status int, header http.Header) {
	r := &t.response
	if status == http.StatusSwitchingProtocols && !r.upgrade { // The handler has taken the connection for something else.
		return
	}
	if r.ctx.Err() == nil {
		t.Count(status, header)
	}
	r.header = header
	if r.call != nil {
		r.call.SawHeader(status, header)
	}
	if length, err := strconv.ParseInt(header.Get("Content-Length"), 10, 64); err == nil {
		r.unsent = length
	}
	for i, met := range t.Met {
		source := t.rule(i).Settle
		if source != nil && !source.LLM && t.isOpen(i) && r.meterOf(met.Rule) == nil {
			r.meters = append(r.meters, meter{Meter: source.Start(header, t.rule(i).Currency()), rule: met.Rule})
		}
	}
	t.tellMissingFigure(header)
}

// Count is the part of SawHeader that needs no more than a log holds.
func (t *Ticket) Count(status int, header http.Header) {
	t.response.failed = status >= http.StatusBadRequest
	for i := range t.Met {
		if count := t.rule(i).Count; count != nil && t.isOpen(i) && !count.Keeps(status, header) {
			t.correct(i, 0)
		}
	}
	t.sendCorrections()
}

// SawBody shows the ticket the next bytes that were sent.
func (t *Ticket) SawBody(sent []byte) {
	t.response.unsent -= int64(len(sent))
	for _, m := range t.response.meters {
		_, _ = m.Write(sent)
	}
}

// finish reads the figures, and reports whether the whole response is known to have passed.
func (r *response) finish() (whole bool) {
	whole = r.call != nil && r.call.Close() || r.unsent == 0
	for i := range r.meters {
		m := &r.meters[i]
		m.cost, m.stated = m.Finish(r.header)
		whole = whole || m.SawLastEvent()
	}
	r.failed = r.failed || isGRPCError(r.header)
	return whole
}

// isGRPCError looks in the header and in the trailers, since a gRPC call fails under status 200.
func isGRPCError(header http.Header) bool {
	statuses := slices.Concat(header["Grpc-Status"], header[http.TrailerPrefix+"Grpc-Status"])
	return len(statuses) > 0 && statuses[0] != "0"
}

func (r *response) meterOf(rule int) *meter {
	for i := range r.meters {
		if r.meters[i].rule == rule {
			return &r.meters[i]
		}
	}
	return nil
}

func (r *response) figure(rule int) (cost int64, stated bool) {
	if m := r.meterOf(rule); m != nil {
		return m.cost, m.stated
	}
	return 0, false
}
