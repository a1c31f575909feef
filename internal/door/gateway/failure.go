package gateway

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"os"

	"github.com/flyball/flyball/internal/httpx"
)

var (
	badBody = httpx.Refusal{
		Status: http.StatusBadRequest, Code: "bad_request", Message: "The request's body is cut short or malformed.",
	}
	slowBody = httpx.Refusal{
		Status: http.StatusRequestTimeout, Code: "request_timeout", Message: "The request's body arrived too slowly.",
	}
	upstreamDown = httpx.Refusal{
		Status: http.StatusBadGateway, Code: "bad_gateway", Message: "The upstream could not be reached, or gave no valid response.",
	}
	upstreamStuck = httpx.Refusal{
		Status: http.StatusGatewayTimeout, Code: "gateway_timeout", Message: "The upstream did not respond in time.",
	}
)

// A Failure says why there is no response to relay.
type Failure struct {
	httpx.Refusal      // Its Status is 0 if the client has gone.
	Unsent        bool // The upstream did no work, as when no connection was made.
	Shed          bool // There was no room for the request.

	// AwaitUpstream blocks until the upstream has let go of the request. It is nil unless we gave up on one that holds slots.
	AwaitUpstream func()
}

// failure explains err, which ended the request that was sent under ctx.
func (x *exchange) failure(ctx context.Context, err error) *Failure {
	x.closeIfUnread()
	if errors.Is(context.Cause(ctx), errNotGRPC) {
		err = errNotGRPC
	}
	failure := &Failure{Refusal: x.blame(err), Unsent: !x.reached || errors.Is(err, errKeyRejected)}
	if failure.Refusal != upstreamDown { // An upstream that broke off has let go.
		failure.AwaitUpstream = x.awaitUpstream
	}
	return failure
}

// blame logs err if it is the upstream's fault.
func (x *exchange) blame(err error) httpx.Refusal {
	if refusal, byClient := x.clientsFault(); byClient {
		return refusal
	}
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
		x.proxy.log.Warn("the upstream timed out", "error", err)
		return upstreamStuck
	}
	x.proxy.log.Warn("the upstream failed", "error", err)
	if errors.Is(err, errKeyRejected) {
		return keyRejected
	}
	return upstreamDown
}

// clientsFault reports whether the client has broken off. If it has gone, no status would be true.
func (x *exchange) clientsFault() (httpx.Refusal, bool) {
	var end error
	if body := x.w.RequestBody(); body != nil {
		end = body.Ended()
	}
	switch {
	case errors.Is(end, os.ErrDeadlineExceeded):
		return slowBody, true
	case end != nil && !errors.Is(end, io.EOF) && !errors.Is(end, http.ErrBodyReadAfterClose):
		return badBody, true
	}
	return httpx.Refusal{}, errors.Is(x.in.Context().Err(), context.Canceled)
}
