package route

import (
	"bytes"
	"errors"
	"net/url"
	"slices"
	"strings"
)

// Bounds on the work that one path can cause.
const (
	maxReadings     = 128
	maxReadingBytes = 256 << 10
)

// ErrAmbiguous is Set's, for a path that no honest client sends.
var ErrAmbiguous = errors.New("the path can be read in too many ways")

// A Request is a method, a host and the readings of a path. Reusing one saves its buffers.
type Request struct {
	method    string
	overrides []string
	host      string
	folded    []byte // host, once a pattern has asked for it
	path      string // as sent

	// A reading is decoded and in lower case, and each of its segments follows a slash.
	readings [][]byte
	certain  int // readings past this many only add matches: they never take an exemption away
	buffer   []byte
}

// PathOf returns the path of u as it was sent.
func PathOf(u *url.URL) string {
	if u.RawPath != "" {
		if path, err := url.PathUnescape(u.RawPath); err == nil && path == u.Path {
			return u.RawPath
		}
	}
	if isPlain(u.Path) {
		return u.Path
	}
	return u.EscapedPath()
}

// Set describes a request. The path is as it was sent, without its query.
func (r *Request) Set(method, host, path string) error {
	if !strings.HasPrefix(path, "/") {
		path = "/" + path
	}
	r.method, r.host, r.path = method, host, path
	r.overrides, r.folded = r.overrides[:0], r.folded[:0]
	r.buffer, r.readings = append(r.buffer[:0], path...), r.readings[:0]
	if isPlain(path) {
		lowerASCII(r.buffer)
		r.readings, r.certain = append(r.readings, bytes.TrimSuffix(r.buffer, slash)), 1
		return nil
	}
	sent := r.buffer
	r.read(appendDecoded, sent)
	for _, end := range "#;" { // Node ends the path at a fragment, and Fastify can at a semicolon
		if i := bytes.IndexByte(sent, byte(end)); i >= 0 {
			r.read(appendDecoded, sent[:i])
		}
	}
	if !r.readAll(rewrites) {
		return ErrAmbiguous
	}
	if r.certain = len(r.readings); !r.readAll(aliases) {
		return ErrAmbiguous
	}
	for i, reading := range r.readings {
		r.readings[i] = bytes.TrimSuffix(reading, slash)
	}
	return nil
}

// Override adds a method that the request asks to be treated as, as Rails and Laravel let it.
func (r *Request) Override(method string) { r.overrides = append(r.overrides, method) }

func (r *Request) foldedHost() []byte {
	if len(r.folded) == 0 {
		r.folded = appendHost(r.folded, r.host)
	}
	return r.folded
}

// readAll adds what each combination of steps, in order, makes of the readings.
func (r *Request) readAll(steps []step) bool {
	for _, step := range steps {
		for _, reading := range r.readings {
			if !bytes.ContainsAny(reading, step.needs) {
				continue
			}
			r.read(step.apply, reading)
			if len(r.readings) > maxReadings || len(r.buffer) > maxReadingBytes {
				return false
			}
		}
	}
	return true
}

func (r *Request) read(apply func(dst, path []byte) []byte, path []byte) {
	start := len(r.buffer)
	r.buffer = apply(r.buffer, path)
	reading := r.buffer[start:]
	if slices.ContainsFunc(r.readings, func(other []byte) bool { return bytes.Equal(other, reading) }) {
		r.buffer = r.buffer[:start]
		return
	}
	r.readings = append(r.readings, reading)
}

var plainBytes = func() (plain [256]bool) {
	for c := '!'; c <= '~'; c++ {
		plain[c] = !strings.ContainsRune(`%;#\.`, c)
	}
	return plain
}()

// isPlain reports whether path has only one reading.
func isPlain(path string) bool {
	var previous byte
	for i := range len(path) {
		c := path[i]
		if !plainBytes[c] || c == '/' && previous == '/' {
			return false
		}
		previous = c
	}
	return true
}

func lowerASCII(text []byte) {
	for i, c := range text {
		if 'A' <= c && c <= 'Z' {
			text[i] = c + 'a' - 'A'
		}
	}
}

func appendHost(dst []byte, host string) []byte {
	dst = append(dst, strings.TrimRight(withoutPort(host), ".")...)
	lowerASCII(dst)
	return dst
}

func withoutPort(host string) string {
	if i := strings.IndexByte(host, ']'); i >= 0 {
		return host[:i+1]
	}
	name, _, _ := strings.Cut(host, ":")
	return name
}
