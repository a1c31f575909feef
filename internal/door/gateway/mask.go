package gateway

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// shortestSecret keeps a stand-in such as "ollama" from being masked wherever that word occurs.
const shortestSecret = 12

// secrets are the spellings in which an upstream might echo our credentials.
type secrets [][]byte

// with adds what is secret in a header's value: the whole, and each long word of it.
func (s secrets) with(value string) secrets {
	words := strings.FieldsFunc(value, func(r rune) bool { return strings.ContainsRune(" ,;", r) })
	words = slices.DeleteFunc(words, func(word string) bool { return len(word) < shortestSecret })
	if len(words) == 0 && len(value) >= shortestSecret {
		words = []string{value}
	}
	for _, word := range words {
		quoted, _ := json.Marshal(word)
		inJSON := string(quoted[1 : len(quoted)-1])
		for _, spelling := range []string{word, url.QueryEscape(word), inJSON, strings.ReplaceAll(inJSON, "/", `\/`)} {
			if !slices.ContainsFunc(s, func(known []byte) bool { return string(known) == spelling }) {
				s = append(s, []byte(spelling))
			}
		}
	}
	return s
}

// mask overwrites each secret in text with as many asterisks, so that no length changes.
func (s secrets) mask(text []byte) (found bool) {
	for _, secret := range s {
		for rest := text; ; {
			i := bytes.Index(rest, secret)
			if i < 0 {
				break
			}
			copy(rest[i:], bytes.Repeat([]byte("*"), len(secret)))
			rest, found = rest[i+len(secret):], true
		}
	}
	return found
}

func (s secrets) maskText(text string) string {
	if masked := []byte(text); s.mask(masked) {
		return string(masked)
	}
	return text
}

func (s secrets) maskHeader(h http.Header) {
	for _, values := range h {
		for i, value := range values {
			values[i] = s.maskText(value)
		}
	}
}

// maskError is for errors that quote a malformed response, and are logged.
func (s secrets) maskError(err error) error {
	if err == nil {
		return nil
	}
	if masked := s.maskText(err.Error()); masked != err.Error() {
		return errors.New(masked)
	}
	return err
}

// unfinished returns the length of the longest end of text with which a secret starts.
func (s secrets) unfinished(text []byte) (longest int) {
	for _, secret := range s {
		for n := min(len(secret)-1, len(text)); n > longest; n-- {
			if end := text[len(text)-n:]; end[0] == secret[0] && bytes.HasPrefix(secret, end) {
				longest = n
			}
		}
	}
	return longest
}

var (
	errCompressed  = errors.New("the response is compressed although Accept-Encoding forbade it, so it cannot be checked for the credential")
	errKeyRejected = errors.New("it answered 401 to the credential in set_headers")
)

// screen keeps the credentials that s sets out of all that an upstream sends back, and out of the error if it sends nothing.
// A 401 from a vendor is about our key, and quotes a part of it.
func (s *headerSetter) screen(response *http.Response, err error, byVendor bool) (*http.Response, error) {
	switch {
	case !s.lends():
		return response, err
	case err != nil:
		return nil, s.secrets.maskError(err)
	case byVendor && response.StatusCode == http.StatusUnauthorized:
		response.Body.Close()
		return nil, errKeyRejected
	case slices.ContainsFunc(response.Header["Content-Encoding"], isCompression):
		response.Body.Close()
		return nil, errCompressed
	}
	s.mask(response.Header)
	if response.StatusCode != http.StatusSwitchingProtocols {
		response.Body = &maskedBody{ReadCloser: response.Body, secrets: s.secrets, response: response}
	}
	return response, nil
}

func (s *headerSetter) mask(h http.Header) {
	if s.lends() {
		s.secrets.maskHeader(h)
	}
}

func isCompression(coding string) bool { return coding != "" && !strings.EqualFold(coding, "identity") }

// A maskedBody holds back only bytes with which a secret starts. Events and lines end in a line break, so they pass at once.
type maskedBody struct {
	io.ReadCloser
	secrets  secrets
	response *http.Response
	pending  []byte // It is read and masked, but not yet passed on.
	ready    int    // So many bytes of pending may pass.
	err      error
}

func (b *maskedBody) Read(p []byte) (int, error) {
	for len(p) > 0 && b.ready == 0 && b.err == nil {
		n, err := b.ReadCloser.Read(p)
		text := p[:n]
		if len(b.pending) > 0 {
			text = append(b.pending, text...)
		}
		b.secrets.mask(text)
		held := b.secrets.unfinished(text)
		b.err = b.secrets.maskError(err)
		if errors.Is(err, io.EOF) {
			held = 0
			b.secrets.maskHeader(b.response.Trailer)
		}
		if len(b.pending) == 0 && held == 0 { // Nearly every read is like this, and needs no copy.
			return n, b.err
		}
		b.pending, b.ready = bytes.Clone(text), len(text)-held
	}
	n := copy(p, b.pending[:b.ready])
	b.pending, b.ready = b.pending[n:], b.ready-n
	if b.ready > 0 {
		return n, nil
	}
	return n, b.err
}
