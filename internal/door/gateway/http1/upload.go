package http1

import (
	"errors"
	"io"
	"net/http"
	"os"
	"strconv"
	"sync/atomic"
	"time"
)

// An upload sends a body on a goroutine of its own, because the upstream may answer before it has read all of it.
// Its methods do nothing for a nil upload.
type upload struct {
	trip    *trip
	body    io.Reader
	left    int64 // It is negative for a body that is sent in chunks.
	trailer http.Header

	hasLength bool
	accepted  bool // The final response is a success. Only the request's goroutine uses it.

	goAhead chan bool   // It is nil unless the body awaits a 100 Continue.
	moved   atomic.Bool // A piece has been written since it was last cleared.
	ending  atomic.Bool // The last bytes are being written, or have been.
	done    chan struct{}
	whole   bool // It may be read once done is closed.
}

func newUpload(t *trip, r *Request) *upload {
	u := &upload{trip: t, body: r.Body, left: r.Length, trailer: r.Trailer, hasLength: r.Length > 0, done: make(chan struct{})}
	if r.expectsContinue() {
		u.goAhead = make(chan bool, 1)
	}
	return u
}

// proceed sends a body that awaits a 100 Continue.
func (u *upload) proceed() { u.decide(true) }

// accept notes that the final response is a success, which asks for the body too.
func (u *upload) accept() {
	if u != nil {
		u.accepted = true
		u.proceed()
	}
}

// stop leaves such a body unsent. Any other stops at its next write.
func (u *upload) stop() { u.decide(false) }

func (u *upload) decide(send bool) {
	if u == nil {
		return
	}
	select {
	case u.goAhead <- send:
	default:
	}
}

func (u *upload) mayStart() bool {
	if u.goAhead == nil {
		return true
	}
	select {
	case send := <-u.goAhead:
		return send
	case <-time.After(ContinueTimeout):
		return true
	}
}

func (u *upload) run() {
	defer close(u.done)
	if !u.mayStart() {
		return
	}
	buffer := NewBuffer()
	defer buffer.Release()
	for !u.whole {
		piece, last, err := u.next(buffer)
		if err != nil {
			u.trip.abort(err)
			return
		}
		u.ending.Store(last || u.left == 0)
		if len(piece) > 0 {
			_, err = u.trip.write(piece)
		}
		if errors.Is(err, os.ErrDeadlineExceeded) {
			u.trip.abort(err)
			return
		}
		if err != nil { // The upstream may have answered before it closed.
			break
		}
		u.whole = last
		u.moved.Store(true)
	}
	u.trip.awaitResponseUntil(u.trip.deadline())
}

// next reads a piece of the body, and returns the bytes that carry it.
func (u *upload) next(buffer *Buffer) (piece []byte, last bool, err error) {
	if u.left < 0 {
		return u.nextChunk(buffer)
	}
	n, err := u.body.Read(buffer[:])
	u.left -= int64(n)
	last = errors.Is(err, io.EOF)
	switch {
	case err != nil && !last:
		return nil, false, err
	case u.left < 0 || last && u.left > 0:
		return nil, false, errLength
	}
	return buffer[:n], last, nil
}

const (
	chunkPrefix = len("7fff\r\n")
	chunkSuffix = len("\r\n0\r\n\r\n")
)

func (u *upload) nextChunk(buffer *Buffer) (piece []byte, last bool, err error) {
	n, err := u.body.Read(buffer[chunkPrefix : len(buffer)-chunkSuffix])
	last = errors.Is(err, io.EOF)
	if err != nil && !last {
		return nil, false, err
	}
	piece = buffer[:0]
	if n > 0 {
		size := strconv.FormatInt(int64(n), 16) + "\r\n"
		piece = buffer[chunkPrefix-len(size) : chunkPrefix+n]
		copy(piece, size)
		piece = append(piece, "\r\n"...)
	}
	if !last {
		return piece, false, nil
	}
	piece = append(piece, "0\r\n"...)
	for name, values := range u.trailer {
		for _, value := range values {
			piece, err = appendField(piece, name, value)
			if err != nil {
				return nil, false, err
			}
		}
	}
	return append(piece, "\r\n"...), true, nil
}

const (
	// lastWriteGrace is for a goroutine that is overtaken by the response just before it has sent everything.
	lastWriteGrace = 50 * time.Millisecond

	// longestPause is how long an accepted body may stand still once its response has ended.
	longestPause = 2 * time.Second
)

// outlastResponse gives the upload time to end, because an upstream may accept a request first and read it afterwards.
// A body of unknown length gets only a moment, since it may be a stream whose client awaits the end of the response.
func (u *upload) outlastResponse() {
	switch {
	case u == nil:
	case u.accepted && u.hasLength:
		for moving := true; moving; {
			u.moved.Store(false)
			moving = !u.endsWithin(longestPause) && u.moved.Load()
		}
	case u.accepted || u.ending.Load():
		u.endsWithin(lastWriteGrace)
	}
}

func (u *upload) endsWithin(patience time.Duration) bool {
	if u.hasEnded() {
		return true
	}
	select {
	case <-u.done:
		return true
	case <-time.After(patience):
		return false
	}
}

func (u *upload) hasEnded() bool {
	select {
	case <-u.done:
		return true
	default:
		return false
	}
}

// wentWhole reports whether the upstream was sent all of the body.
func (u *upload) wentWhole() bool { return u == nil || u.hasEnded() && u.whole }
