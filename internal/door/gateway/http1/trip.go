package http1

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"os"
	"sync"
	"time"
)

// A trip is one request on one connection. It keeps the connection for another only if the request was sent
// whole, the response was read to its end, and nothing followed.
type trip struct {
	client       *Client
	conn         *conn
	request      *Request
	first        opening
	writeErr     error   // It is that of the first write.
	upload       *upload // It is nil if the first write held the whole request.
	stopWatching func() bool

	mu       sync.Mutex // It guards the connection's deadlines too.
	aborted  error      // It is why we gave up.
	answered bool

	crossedClose bool // The connection ended before a byte of the response came, as when an upstream closes an idle one.
	body         Body
}

var longAgo = time.Unix(1, 0)

func newTrip(ctx context.Context, client *Client, conn *conn, r *Request, first opening) *trip {
	t := &trip{client: client, conn: conn, request: r, first: first}
	_ = conn.socket.SetDeadline(t.deadline())
	t.stopWatching = context.AfterFunc(ctx, func() { t.abort(ctx.Err()) })
	return t
}

func (t *trip) deadline() time.Time {
	if t.client.Timeout == 0 {
		return time.Time{}
	}
	return time.Now().Add(t.client.Timeout)
}

// abort makes every read and write fail, but leaves the connection open for a vigil.
func (t *trip) abort(why error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.aborted == nil {
		t.aborted = why
		_ = t.conn.socket.SetDeadline(longAgo)
	}
}

// whyAborted returns nil unless we gave up.
func (t *trip) whyAborted() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.aborted
}

// awaitResponseUntil does nothing once the response has begun, since its rest may take as long as it likes.
func (t *trip) awaitResponseUntil(deadline time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.aborted == nil && !t.answered {
		_ = t.conn.socket.SetReadDeadline(deadline)
	}
}

func (t *trip) stopAwaitingResponse() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.answered = true
	if t.aborted == nil {
		_ = t.conn.socket.SetReadDeadline(time.Time{})
	}
}

// write gives the upstream the whole timeout to take p.
func (t *trip) write(p []byte) (int, error) {
	t.mu.Lock()
	if t.aborted == nil {
		_ = t.conn.socket.SetWriteDeadline(t.deadline())
	}
	t.mu.Unlock()
	return t.conn.stream.Write(p)
}

// send starts the request, and reports whether all of it has gone out.
func (t *trip) send() (whole bool) {
	t.conn.unread.N = MaxHeaderBytes
	_, t.writeErr = t.conn.stream.Write(t.first.text)
	whole = t.request.Length == int64(t.first.gathered)
	t.first.buffer.Release()
	t.first = opening{}
	if t.writeErr == nil && !whole {
		t.awaitResponseUntil(time.Time{})
		t.upload = newUpload(t, t.request)
		go t.upload.run()
	}
	return whole && t.writeErr == nil
}

// discard ends a trip that has sent nothing, because its connection is spoilt.
func (t *trip) discard() {
	t.stopWatching()
	if t.conn.reader.Buffered() > 0 {
		t.client.Stray()
	}
	t.conn.cut()
}

func (t *trip) response() (*http.Response, error) {
	response, err := t.readResponse(t.request) // An upstream may have answered before it refused a write.
	if err != nil {
		return nil, t.fail(cmp.Or(t.writeErr, err))
	}
	t.conn.unread.N = math.MaxInt64
	if response.StatusCode == http.StatusSwitchingProtocols {
		t.stopAwaitingResponse()
		response.Body = Tunnel{t}
		return response, nil
	}
	if t.upload != nil || response.ContentLength < 0 || response.ContentLength > int64(t.conn.reader.Buffered()) {
		t.stopAwaitingResponse()
	}
	t.body = Body{trip: t, source: response.Body, reusable: !response.Close && t.writeErr == nil}
	response.Body = &t.body
	return response, nil
}

// asHead tells net/http to expect no body.
var asHead = &http.Request{Method: http.MethodHead}

// readResponse returns the final response, and passes those before it to the request's listener.
func (t *trip) readResponse(r *Request) (*http.Response, error) {
	var asked *http.Request
	if r.Method == http.MethodHead {
		asked = asHead
	}
	for {
		if _, err := t.conn.reader.Peek(1); err != nil && t.conn.unread.N > 0 {
			return nil, err
		}
		response, err := http.ReadResponse(t.conn.reader, asked)
		if err != nil && t.conn.unread.N == 0 {
			return nil, fmt.Errorf("the response's header is over %d bytes", MaxHeaderBytes)
		}
		if err != nil {
			return nil, err
		}
		status := response.StatusCode
		switch {
		case status >= http.StatusOK:
			if status < http.StatusMultipleChoices {
				t.upload.accept()
			}
			return response, nil
		case status == http.StatusSwitchingProtocols && r.has("Upgrade") && t.upload == nil:
			return response, nil
		case status == http.StatusSwitchingProtocols || status < http.StatusContinue:
			return nil, fmt.Errorf("unexpected status %d", status)
		}
		r.Listener.Interim(status, response.Header)
		if status == http.StatusContinue {
			t.upload.proceed()
		}
	}
}

var errEnded = errors.New("the request has ended")

// fail ends a trip that brought no response.
func (t *trip) fail(err error) *UnansweredError {
	t.stopWatching()
	aborted := t.whyAborted()
	t.abort(errEnded)
	t.upload.stop()
	gaveUp := aborted != nil || errors.Is(err, os.ErrDeadlineExceeded)
	t.crossedClose = !gaveUp && t.conn.unread.N == MaxHeaderBytes
	failure := &UnansweredError{Err: cmp.Or(aborted, err)}
	if gaveUp && t.request.Vigil {
		failure.LetGo = keepVigil(t.conn, t.client.Timeout)
	} else {
		t.conn.cut()
	}
	return failure
}

// finish ends a trip that brought a response.
func (t *trip) finish(reusable bool) {
	reusable = t.stopWatching() && reusable && t.upload.wentWhole()
	if reusable && t.conn.reader.Buffered() > 0 {
		t.client.Stray()
		reusable = false
	}
	if reusable && t.client.idle.put(t.conn) {
		return
	}
	t.upload.stop()
	t.conn.cut()
}

func (t *trip) read(source io.Reader, p []byte) (int, error) {
	n, err := source.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = cmp.Or(t.whyAborted(), err)
	}
	return n, err
}
