// Package door holds what the HTTP doors share: reading a request's facts, and answering for its ticket.
// The packages below it are the doors themselves. They only translate, and package rules decides.
package door

import (
	"net/http"
	"strings"

	"github.com/flyball/flyball/internal/cost/llm"
	"github.com/flyball/flyball/internal/httpx"
	"github.com/flyball/flyball/internal/observe"
	"github.com/flyball/flyball/internal/rules"
	"github.com/flyball/flyball/internal/rules/route"
)

// RequestOf describes r, whose client it finds behind the policy's trusted proxies.
func RequestOf(e *rules.Engine, r *http.Request, door rules.Door) (req rules.Request) {
	req.Door, req.HTTP = door, r
	req.Method, req.Host, req.Header = r.Method, r.Host, r.Header
	req.Path, req.Query = r.URL.Path, r.URL.RawQuery
	if r.URL.RawPath != "" || strings.IndexByte(req.Path, '%') >= 0 { // Otherwise the decoded path reads the same.
		req.Path = route.PathOf(r.URL)
	}
	addresses := e.Addresses()
	if door == rules.App && !e.ListsAddresses() && len(e.File().TrustedProxies) == 0 { // Nothing will ask for Addr, and its key is quicker to find.
		req.AddrKey = addresses.Key(r)
	} else {
		var readable bool
		req.Addr, req.AddrKey, readable = addresses.Find(r.RemoteAddr, r.Header)
		req.AddrUnknown = !readable
	}
	return req
}

// SetHeaders writes the rate limit headers of t, in the policy's dialects, or the challenge that goes with a 401.
func SetHeaders(h http.Header, t *rules.Ticket) {
	if t.Verdict == observe.Unauthorized {
		h.Set("WWW-Authenticate", "Bearer")
	}
	t.TellUnknowns(h)
	decision, charges, results := t.Shown()
	t.Engine().Dialects().Set(h, decision, charges, results, t.Units()...)
}

var shapes = [...]httpx.Shape{
	llm.NoProvider: httpx.OwnShape, llm.OpenAI: httpx.OpenAIShape, llm.Anthropic: httpx.AnthropicShape,
	llm.Gemini: httpx.GeminiShape, llm.Ollama: httpx.OllamaShape,
}

// Shaped returns refusal as the caller of r expects it: on a route to an LLM API, in the shape of that provider's errors.
func Shaped(refusal httpx.Refusal, r *http.Request, t *rules.Ticket) httpx.Refusal {
	refusal.Shape = shapes[t.Provider(r)]
	return refusal
}

// Refuse answers a request that was not admitted.
func Refuse(w http.ResponseWriter, r *http.Request, t *rules.Ticket) {
	AllowOrigin(w.Header(), r, t.Engine())
	if t.IsPreflight() {
		grantPreflight(w, r)
		return
	}
	SetHeaders(w.Header(), t)
	Shaped(t.Refusal, r, t).Reply(w, r)
}

// Attend puts the rate limit headers on the response to an admitted request, and shows it to the ticket if that must see it.
func Attend(w *httpx.Writer, r *http.Request, t *rules.Ticket) {
	if t.Estimates() {
		t.Expect(r.Context(), r.Header)
		w.Watch(t)
	}
	if t.HasUnknowns() {
		t.TellUnknowns(w.Header())
	}
	if len(t.Charges) == 0 {
		return
	}
	e := t.Engine()
	if e.AllowedOrigin(r.Header) != "" {
		w.Header().Add("Access-Control-Expose-Headers", e.ExposedHeaders())
	}
	decision, charges, results := t.Shown()
	w.AddHeaders(e.Dialects(), decision, charges, results, t.Units()...)
}

// Meter puts the meter of a call to an LLM API in the way of the response, if the ticket has one.
// It returns the request to serve in place of r. Call the writer's Finish when that has been served.
func Meter(w *httpx.Writer, r *http.Request, t *rules.Ticket) *http.Request {
	filter, ctx := t.Meter(r)
	if filter == nil {
		return r
	}
	w.Filter(filter)
	return r.WithContext(ctx)
}

// AnswerInstead sends a response of our own to an admitted request. The ticket does not take it for the upstream's.
func AnswerInstead(w *httpx.Writer, r *http.Request, t *rules.Ticket, refusal httpx.Refusal) {
	w.Watch(nil)
	w.Filter(nil)
	AllowOrigin(w.Header(), r, t.Engine())
	Shaped(refusal, r, t).Reply(w, r)
}

// Serve is a request's whole path inside an application, where next stands for the upstream.
func Serve(e *rules.Engine, w http.ResponseWriter, req *rules.Request, next http.Handler) {
	r := req.HTTP
	ticket := e.Begin(r.Context(), req)
	var ending rules.Ending
	defer func() { ticket.End(ending) }()
	if !ticket.Admitted() {
		ending.Status = ticket.Refusal.Status
		Refuse(w, r, ticket)
		return
	}
	writer := httpx.NewWriter(w)
	Attend(writer, r, ticket)
	ending.How = observe.CutShort // This stands if next panics.
	next.ServeHTTP(writer, Meter(writer, r, ticket))
	writer.Finish()
	ending.Status = writer.Status()
	switch {
	case writer.Hijacked():
		ending.How = observe.Unseen
	case !writer.Broken() && r.Context().Err() == nil:
		ending.How = observe.Answered
	}
}
