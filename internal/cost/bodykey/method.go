package bodykey

import (
	"bytes"
	"io"
	"iter"
	"mime"
	"mime/multipart"
	"net/http"
	"net/url"
	"strings"
)

const (
	methodField = "_method"
	maxMethod   = 32 // It is more bytes than any method has.
)

// IsForm reports whether a framework would read r's body as a form. Rack does so for one without a type too.
func IsForm(r *http.Request) bool {
	contentType := strings.ToLower(r.Header.Get("Content-Type"))
	if contentType == "" {
		return r.ContentLength > 0 // One without a length may be a stream that waits for its answer.
	}
	isForm := strings.HasPrefix(contentType, "application/x-www-form-urlencoded") || strings.HasPrefix(contentType, "multipart/")
	return isForm && r.ContentLength != 0
}

// Methods yields the methods that a form asks to be treated as.
// It refuses nothing, since most forms that it sees are bound for applications that ignore the field.
func Methods(form []byte, contentType string) iter.Seq[string] {
	mediaType, params, _ := mime.ParseMediaType(contentType)
	if strings.HasPrefix(mediaType, "multipart/") {
		return methodsInParts(multipart.NewReader(bytes.NewReader(form), params["boundary"]))
	}
	return func(yield func(string) bool) {
		for pair := range bytes.SplitSeq(form, []byte("&")) {
			escapedName, escapedValue, _ := bytes.Cut(pair, []byte("="))
			if name, _ := url.QueryUnescape(string(escapedName)); !isMethodField(name) {
				continue
			}
			if method, _ := url.QueryUnescape(string(escapedValue)); !yield(method) {
				return
			}
		}
	}
}

func methodsInParts(parts *multipart.Reader) iter.Seq[string] {
	return func(yield func(string) bool) {
		for {
			part, err := parts.NextRawPart()
			if err != nil {
				return
			}
			if !isMethodField(part.FormName()) {
				continue
			}
			if method, _ := io.ReadAll(io.LimitReader(part, maxMethod)); !yield(string(method)) {
				return
			}
		}
	}
}

// isMethodField follows PHP, which drops leading spaces and reads a dot as an underscore.
func isMethodField(name string) bool {
	name = strings.TrimLeft(name, " ")
	return name == methodField || name == "."+methodField[1:]
}
