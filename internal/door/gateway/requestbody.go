package gateway

import (
	"bufio"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"
)

// rewriteBody gives the outgoing request the client's body, and those of its trailers that may pass.
func (x *exchange) rewriteBody() {
	in, out := x.in, &x.out
	if in.ContentLength == 0 {
		return
	}
	out.Body, out.Length = in.Body, in.ContentLength
	if in.ContentLength > 0 {
		return
	}
	hops := hopByHopIn(in.Header)
	for name := range in.Trailer {
		if isChecksum(name) && !hops.has(name) && !isForged(name, false) && !x.caller.headers.removes(name) {
			if out.Trailer == nil {
				out.Trailer = http.Header{}
			}
			out.Trailer[name] = nil
		}
	}
	switch {
	case out.Trailer != nil:
		out.Body = trailedBody{in.Body, in.Trailer, out.Trailer}
	case in.ProtoMajor >= 2 && seldomHasBody(in.Method):
		out.Body = unlessEmpty(in.Body)
		if out.Body == nil {
			out.Length = 0
		}
	}
}

// isChecksum reports whether a trailer describes the body. No rule sees a trailer, and some servers
// merge them into the header, so any other might bring a key or a route that was never limited.
func isChecksum(name string) bool {
	switch name {
	case "Content-Digest", "Repr-Digest", "Digest", "Content-Md5", "X-Goog-Hash", "X-Amz-Trailer-Signature":
		return true
	}
	return strings.Contains(name, "Checksum")
}

// A trailedBody fills in the trailers that were announced to the upstream, once they have come.
type trailedBody struct {
	io.Reader
	from, to http.Header
}

func (b trailedBody) Read(p []byte) (int, error) {
	n, err := b.Reader.Read(p)
	if errors.Is(err, io.EOF) {
		for name := range b.to {
			b.to[name] = b.from[name]
		}
	}
	return n, err
}

func seldomHasBody(method string) bool {
	return method == http.MethodGet || method == http.MethodHead || method == http.MethodDelete || method == http.MethodOptions
}

// emptyBodyWait is how long a body of unknown length has to show that it is empty.
const emptyBodyWait = 200 * time.Millisecond

// unlessEmpty returns nil for an empty body. Some HTTP/2 clients end
// every request in a frame of its own, and many servers refuse a GET in chunks.
func unlessEmpty(body io.Reader) io.Reader {
	peeked := &peekedBody{reader: bufio.NewReader(body), done: make(chan struct{})}
	go func() {
		_, peeked.err = peeked.reader.Peek(1)
		close(peeked.done)
	}()
	select {
	case <-peeked.done:
		if errors.Is(peeked.err, io.EOF) {
			return nil
		}
	case <-time.After(emptyBodyWait):
	}
	return peeked
}

type peekedBody struct {
	reader *bufio.Reader
	done   chan struct{}
	err    error
}

func (b *peekedBody) Read(p []byte) (int, error) {
	<-b.done
	if b.err != nil {
		return 0, b.err
	}
	return b.reader.Read(p)
}
