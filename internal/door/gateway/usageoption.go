package gateway

import (
	"bytes"
	"context"
	"io"
	"net/http"
)

// longestRejection bounds what is searched of an error for the name of the option.
const longestRejection = 16 << 10

// fetch sends the request. It sends a stream's request again, as its caller wrote it, if the upstream rejects the
// stream_options that we added. Some servers that copy OpenAI do. Once one has accepted them, no body is kept for that.
func (x *exchange) fetch(ctx context.Context) (*http.Response, error) {
	call, accepted := x.caller.call, &x.proxy.acceptsUsageOption
	if call == nil || !call.AddsOption() || accepted.Load() {
		return x.send(ctx)
	}
	sent := make([]byte, x.out.Length)
	if _, err := io.ReadFull(x.out.Body, sent); err != nil {
		return nil, err
	}
	response, err := x.sendWith(ctx, sent)
	switch {
	case err != nil:
		return nil, err
	case response.StatusCode == http.StatusOK:
		accepted.Store(true)
	case rejectsUsageOption(response):
		response.Body.Close()
		return x.sendWith(ctx, call.WithoutOption(sent))
	}
	return response, nil
}

// sendWith uses a MultiReader, which lets go of body once that is read, although the stream goes on.
func (x *exchange) sendWith(ctx context.Context, body []byte) (*http.Response, error) {
	x.out.Body, x.out.Length = io.MultiReader(bytes.NewReader(body)), int64(len(body))
	return x.send(ctx)
}

// rejectsUsageOption leaves the response's body as it was.
func rejectsUsageOption(response *http.Response) bool {
	if response.StatusCode != http.StatusBadRequest && response.StatusCode != http.StatusUnprocessableEntity {
		return false
	}
	start, _ := io.ReadAll(io.LimitReader(response.Body, longestRejection)) // The rest of the body gives any error again.
	response.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(start), response.Body), response.Body}
	return bytes.Contains(start, []byte("stream_options"))
}
