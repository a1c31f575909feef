package route

import (
	"bytes"
	"errors"
	"net/url"
	"slices"
	"strings"
	"unicode"
)

// These bound the work that one path can cause.
const (
	maxReadings     = 128
	maxReadingBytes = 256 << 10
)

// ErrAmbiguous is returned by Set for a path that no honest client sends.
var ErrAmbiguous = errors.New("the path can be read in too many ways")

// A Request is a method, a host and the readings of a path. Reusing one saves its buffers.
type Request struct {
	method    string
	overrides []string
	host      string
	folded    []byte // It is the folded host, once a pattern has asked for it.
	path      string // It is as it was sent.

	// A reading is decoded and in lower case, and each of its segments follows a slash.
	readings [][]byte
	certain  int // Readings past this many only add matches: they never take an exemption away.
	buffer   []byte
}

// PathOf returns the path of u as it was sent.
func PathOf(u *url.URL) string {
	if u.RawPath != "" {
		if path, err := url.PathUnescape(u.RawPath); err == nil && path == u.Path {
			return u.RawPath
		}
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
	if foldPlain(r.buffer) {
		r.readings, r.certain = append(r.readings, withoutFinalSlash(r.buffer)), 1
		return nil
	}
	sent := r.buffer
	r.read(appendDecoded, sent)
	for _, end := range "#;" { // Node ends the path at a fragment, and Fastify can at a semicolon.
		if i := bytes.IndexByte(sent, byte(end)); i >= 0 {
			r.read(appendDecoded, sent[:i])
		}
	}
	if !r.readAll(rewrites) {
		return ErrAmbiguous
	}
	r.certain = len(r.readings)
	if !r.readAll(aliases) {
		return ErrAmbiguous
	}
	for i, reading := range r.readings {
		r.readings[i] = withoutFinalSlash(reading)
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

// plainBytes maps each byte that all servers read alike to its lower case, and the others to 0.
var plainBytes = func() (plain [256]byte) {
	for c := '!'; c <= '~'; c++ {
		if !strings.ContainsRune(`%;#\.`, c) {
			plain[c] = byte(unicode.ToLower(c))
		}
	}
	return plain
}()

// foldPlain reports whether path has only one reading, and then leaves it in lower case.
func foldPlain(path []byte) bool {
	var previous byte
	for i, c := range path {
		c = plainBytes[c]
		if c == 0 || c == '/' && previous == '/' {
			return false
		}
		path[i], previous = c, c
	}
	return true
}

func withoutFinalSlash(path []byte) []byte {
	if last := len(path) - 1; last >= 0 && path[last] == '/' {
		return path[:last]
	}
	return path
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
