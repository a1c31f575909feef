package httpx

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/internal/sparselog"
)

// A Refusal is the response to a request that is not served. As JSON, it is that response's body in our own shape.
type Refusal struct {
	Status     int           `json:"-"`
	RetryAfter time.Duration `json:"-"` // 0 if waiting will not help
	Shape      Shape         `json:"-"`

	Code    string `json:"error"`
	Message string `json:"message"`
	Rule    string `json:"rule,omitempty"`
	URL     string `json:"url,omitempty"` // It is where people learn what to do.
}

// The codes of a refusal by a limit.
const (
	codeSpent     = "rate_limit_exceeded"
	codeNeverFits = "cost_exceeds_limit"
)

// IsByLimit reports whether a limit refused the request, whatever status its rule chose.
func (f Refusal) IsByLimit() bool { return f.Code == codeSpent || f.Code == codeNeverFits }

// Refused returns the refusal for a decision that did not admit its request: 429, or 503 if the store is away.
func Refused(d *flyball.Decision) Refusal {
	rule := d.Limit.Name()
	switch {
	case d.RetryAfter == flyball.Never:
		return Refusal{
			Status: http.StatusTooManyRequests, Code: codeNeverFits, Rule: rule,
			Message: "This request costs more than the limit ever allows.",
		}
	case d.Unavailable:
		return retryable(http.StatusServiceUnavailable, d.RetryAfter, "rate_limit_unavailable", "The rate limit cannot be checked.", rule)
	case spansDays(d.Limit) && !IsProvisional(d):
		return Refusal{Status: http.StatusTooManyRequests, RetryAfter: max(d.RetryAfter, 1), Code: codeSpent, Message: quotaMessage(d), Rule: rule}
	}
	return tooMany(d)
}

// Banned is Refused for a key that is banned, whose allowance may be far from spent.
func Banned(d *flyball.Decision) Refusal {
	if d.RetryAfter == flyball.Never || d.Unavailable {
		return Refused(d)
	}
	return tooMany(d)
}

func tooMany(d *flyball.Decision) Refusal {
	return retryable(http.StatusTooManyRequests, d.RetryAfter, codeSpent, "Too many requests.", d.Limit.Name())
}

// IsProvisional reports whether a refusal may be only the doing of a store that is away, and not of a spent allowance.
func IsProvisional(d *flyball.Decision) bool {
	return d.Unavailable || d.Degraded && d.RetryAfter <= longestRetry
}

// Overloaded returns the 503 for a request that is shed.
func Overloaded(retryAfter time.Duration) Refusal {
	return retryable(http.StatusServiceUnavailable, retryAfter, "overloaded", "The service is overloaded.", "")
}

// Failed returns the refusal for an error from the limiter: 503 if it is overloaded or the
// request's context ended, and otherwise 500, which the caller should log. It never shows err.
func Failed(err error) Refusal {
	if errors.Is(err, flyball.ErrOverloaded) || errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return Overloaded(time.Second)
	}
	return Refusal{Status: http.StatusInternalServerError, Code: "internal_error", Message: "The rate limit could not be checked."}
}

var defaultLog sparselog.Log

// FailedAndLogged is Failed, and logs the cause of a 500 sparsely to the default logger.
func FailedAndLogged(err error) Refusal {
	f := Failed(err)
	if f.Status == http.StatusInternalServerError {
		defaultLog.Error("the rate limit could not be checked", err)
	}
	return f
}

type advice struct {
	cause   string
	seconds int64
}

// A flood gets the same few refusals over and over.
var (
	messages memo[advice, string]
	bodies   memo[Refusal, []byte]
)

func retryable(status int, after time.Duration, code, cause, rule string) Refusal {
	after = max(after, 1)
	seconds := Seconds(after)
	message := messages.get(seconds<<8+int64(len(cause)), advice{cause, seconds}, func() string {
		return cause + " Retry in " + strconv.FormatInt(seconds, 10) + "s."
	})
	return Refusal{Status: status, RetryAfter: after, Code: code, Message: message, Rule: rule}
}

// ShouldRetry is the header that tells the SDKs of LLM vendors whether to repeat a request.
const ShouldRetry = "X-Should-Retry"

// longestRetry is the longest wait that a client should sit out. Some SDKs would otherwise sleep until a month ends.
const longestRetry = time.Minute

// IsTooLong reports whether a wait, which may be flyball.Never, calls for X-Should-Retry: false.
func IsTooLong(wait time.Duration) bool { return wait > longestRetry }

// SetRetryAfter writes Retry-After to h, unless waiting will not help, and X-Should-Retry if a client should give up.
func (f Refusal) SetRetryAfter(h http.Header) {
	switch {
	case IsTooLong(f.RetryAfter):
		values := []string{formatRecurring(Seconds(f.RetryAfter)), "false"}
		h["Retry-After"], h[ShouldRetry] = values[:1:1], values[1:]
	case f.RetryAfter > 0:
		h["Retry-After"] = []string{formatRecurring(Seconds(f.RetryAfter))}
	case f.IsByLimit() || f.Status < http.StatusInternalServerError && f.Status != http.StatusRequestTimeout:
		h[ShouldRetry] = []string{"false"}
	}
}

// Write sends the refusal with its status, Retry-After and JSON body. Set the rate limit headers first.
func (f Refusal) Write(w http.ResponseWriter) {
	h := w.Header()
	f.SetRetryAfter(h)
	h["Content-Type"] = []string{"application/json"}
	w.WriteHeader(f.Status)
	_, _ = w.Write(f.Body())
}

// Body returns one line of JSON in the refusal's shape. The caller must not change it.
func (f Refusal) Body() []byte {
	if f.RetryAfter <= 0 && !f.IsByLimit() { // Its message may be anything.
		return f.encode()
	}
	seconds := Seconds(f.RetryAfter)
	f.RetryAfter = time.Duration(seconds) * time.Second
	return bodies.get(seconds<<24+int64(len(f.Message)<<12+len(f.Rule)<<4+int(f.Shape)), f, f.encode)
}

// Reply is Write, except that a gRPC call is refused in gRPC's own way, under status 200.
// So it is only for the client's own request: a proxy that asks on its behalf would take that for a yes.
func (f Refusal) Reply(w http.ResponseWriter, r *http.Request) {
	if IsGRPC(r) {
		f.writeGRPC(w, r)
	} else {
		f.Write(w)
	}
}
