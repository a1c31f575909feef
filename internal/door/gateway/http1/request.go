package http1

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/net/http/httpguts"
)

// A Field is one line of a header, under its canonical name.
type Field struct{ Name, Value string }

// A Request is what a Client sends.
type Request struct {
	Method, Target, Host string
	Header               []Field // Host and the fields that frame a body are left out, since the Client writes those.

	Body    io.Reader   // It is nil if Length is 0. It may be read on another goroutine, even after Do has returned.
	Length  int64       // It is -1 if it is unknown.
	Trailer http.Header // Its names are announced, and its values are sent once a Body of unknown length has ended.

	Listener Listener

	// Vigil asks to learn when the upstream lets go of the request, should we give up on it.
	Vigil bool
}

// A Listener hears the 1xx responses to a request.
type Listener interface {
	Interim(status int, header http.Header)
}

func (r *Request) has(name string) bool {
	return slices.ContainsFunc(r.Header, func(f Field) bool { return f.Name == name })
}

func (r *Request) expectsContinue() bool {
	return slices.ContainsFunc(r.Header, func(f Field) bool {
		return f.Name == "Expect" && httpguts.HeaderValuesContainsToken([]string{f.Value}, "100-continue")
	})
}

// isRepeatable reports whether r does no harm if the upstream gets it twice.
func (r *Request) isRepeatable() bool {
	switch r.Method {
	case http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace:
		return r.Length == 0
	}
	return r.Length == 0 && (r.has("Idempotency-Key") || r.has("X-Idempotency-Key"))
}

// A Buffer holds a piece of a message on its way.
type Buffer [32 << 10]byte

var buffers = sync.Pool{New: func() any { return new(Buffer) }}

// NewBuffer returns a Buffer with any content.
func NewBuffer() *Buffer { return buffers.Get().(*Buffer) }

// Release lets another request use b.
func (b *Buffer) Release() { buffers.Put(b) }

// maxGathered is the longest body that goes out with its header, in one write. A socket takes
// so much at once, so nobody has to listen meanwhile for an upstream that answers without reading.
const maxGathered = 16 << 10

// An opening is what a request's first write holds: its header, and any body that was gathered.
type opening struct {
	buffer   *Buffer
	text     []byte
	gathered int // So many bytes at the end of text are the body.
}

var errLength = errors.New("the request's body is not as long as it was announced")

func (r *Request) opening() (first opening, err error) {
	first.buffer = NewBuffer()
	first.text, err = r.appendHeader(first.buffer[:0])
	if err == nil && 0 < r.Length && r.Length <= maxGathered && !r.expectsContinue() {
		err = first.gather(r.Body, int(r.Length))
	}
	if err != nil {
		first.buffer.Release()
	}
	return first, err
}

func (o *opening) gather(body io.Reader, length int) error {
	start := len(o.text)
	o.text = slices.Grow(o.text, length+1) // The job of the last byte is to find the end.
	room := o.text[start : start+length+1]
	for o.gathered <= length {
		n, err := body.Read(room[o.gathered:])
		o.gathered += n
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return err
		}
	}
	if o.gathered != length {
		return errLength
	}
	o.text = o.text[:start+length]
	return nil
}

// giveBodyBack ends an opening that was not sent.
func (o *opening) giveBodyBack(r *Request) {
	if o.gathered > 0 {
		r.Body = bytes.NewReader(bytes.Clone(o.text[len(o.text)-o.gathered:]))
	}
	o.buffer.Release()
}

// appendHeader refuses whatever would not stay in its place, since HTTP/2 lets more through than HTTP/1.1 can say.
func (r *Request) appendHeader(text []byte) ([]byte, error) {
	if !httpguts.ValidHeaderFieldName(r.Method) || !isOneWord(r.Target) {
		return nil, errors.New("the request's method or target is not valid")
	}
	text = append(text, r.Method...)
	text = append(text, ' ')
	text = append(text, r.Target...)
	text = append(text, " HTTP/1.1\r\n"...)
	text = appendLine(text, "Host", hostField(r.Host))
	var err error
	for _, f := range r.Header {
		if f.Name == "Host" || f.Name == "Content-Length" || f.Name == "Transfer-Encoding" || f.Name == "Trailer" {
			continue
		}
		text, err = appendField(text, f.Name, f.Value)
		if err != nil {
			return nil, err
		}
	}
	text, err = r.appendFraming(text)
	return append(text, "\r\n"...), err
}

func (r *Request) appendFraming(text []byte) (_ []byte, err error) {
	switch {
	case r.Length < 0:
		text = appendLine(text, "Transfer-Encoding", "chunked")
		for name := range r.Trailer {
			text, err = appendField(text, "Trailer", name)
			if err != nil {
				return nil, err
			}
		}
	case r.Length > 0 || r.Method == http.MethodPost || r.Method == http.MethodPut || r.Method == http.MethodPatch:
		text = append(text, "Content-Length: "...)
		text = strconv.AppendInt(text, r.Length, 10)
		text = append(text, "\r\n"...)
	}
	return text, nil
}

func isOneWord(text string) bool {
	for i := range len(text) {
		if text[i] <= ' ' || text[i] == 0x7f {
			return false
		}
	}
	return text != ""
}

// hostField returns host in ASCII and without the zone of an IPv6 address, or nothing if it is no host.
func hostField(host string) string {
	host, err := httpguts.PunycodeHostPort(host)
	if err != nil || !httpguts.ValidHostHeader(host) {
		return ""
	}
	if zone, end := strings.IndexByte(host, '%'), strings.IndexByte(host, ']'); 0 < zone && zone < end {
		return host[:zone] + host[end:]
	}
	return host
}

func appendField(text []byte, name, value string) ([]byte, error) {
	if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
		return nil, fmt.Errorf("the request's field %q is not valid", name)
	}
	return appendLine(text, name, value), nil
}

func appendLine(text []byte, name, value string) []byte {
	text = append(text, name...)
	text = append(text, ": "...)
	text = append(text, value...)
	return append(text, "\r\n"...)
}
