package gateway

import (
	"errors"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/flyball/flyball/internal/door/gateway/http1"
)

// Interim passes a 1xx response on, and leaves the header of the final one as it was.
func (x *exchange) Interim(status int, header http.Header) {
	if !x.in.ProtoAtLeast(1, 1) { // HTTP/1.0 would take it for the final one.
		return
	}
	x.caller.headers.mask(header)
	h := x.w.Header()
	final := maps.Clone(h)
	clear(h)
	addEndToEnd(h, header)
	x.w.WriteHeader(status)
	clear(h)
	maps.Copy(h, final)
}

// relay passes a response on to the client.
func (x *exchange) relay(response *http.Response) {
	h := x.w.Header()
	addEndToEnd(h, response.Header)
	contentType, typed := h["Content-Type"]
	if !typed {
		h["Content-Type"] = nil // Otherwise net/http would guess, and could guess HTML.
	}
	announced := len(response.Trailer)
	if announced > 0 {
		h["Trailer"] = []string{strings.Join(slices.Sorted(maps.Keys(response.Trailer)), ", ")}
		if x.in.ProtoMajor == 1 { // There a body has either a length or trailers.
			delete(h, "Content-Length")
		}
	}
	x.closeIfUnread()
	x.w.WriteHeader(response.StatusCode)

	isEvents := len(contentType) > 0 && isEventStream(contentType[0])
	x.relayBody(response.Body, isEvents || response.ContentLength < 0, isEvents)
	if len(response.Trailer) == 0 {
		return
	}
	x.w.Flush() // Otherwise net/http might give a short body a length, and then could send no trailer.
	prefix := ""
	if len(response.Trailer) != announced {
		prefix = http.TrailerPrefix
	}
	for name, values := range response.Trailer {
		h[prefix+name] = values
	}
}

func isEventStream(contentType string) bool {
	const events = "text/event-stream"
	return len(contentType) >= len(events) && strings.EqualFold(contentType[:len(events)], events)
}

// relayBody holds nothing of a stream back while it waits for more. An event does not even wait for the handler to return.
func (x *exchange) relayBody(body io.Reader, isStream, isEvents bool) {
	if isStream && !x.seemsWhole {
		x.w.Flush()
	}
	buffer := http1.NewBuffer()
	defer buffer.Release()
	for {
		n, err := body.Read(buffer[:])
		ended := errors.Is(err, io.EOF)
		if n > 0 {
			if _, err := x.w.Write(buffer[:n]); err != nil {
				panic(http.ErrAbortHandler)
			}
			if isEvents || isStream && !ended {
				x.w.Flush()
			}
		}
		if ended {
			return
		}
		if err != nil {
			if _, byClient := x.clientsFault(); !byClient {
				x.proxy.log.Warn("the upstream broke off in mid-response", "error", err)
			}
			panic(http.ErrAbortHandler)
		}
	}
}

// closeIfUnread lets an HTTP/1 response start while the request's body is still on its way to the
// upstream. On a connection that it means to keep, net/http would first swallow the rest.
func (x *exchange) closeIfUnread() {
	if body := x.w.RequestBody(); body != nil && x.in.ProtoMajor == 1 && !errors.Is(body.Ended(), io.EOF) {
		x.w.Header().Set("Connection", "close")
	}
}
