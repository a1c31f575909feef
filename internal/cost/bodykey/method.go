package bodykey

import (
	"bytes"
	"io"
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

// Method returns the method that a form asks to be treated as, or "". As in Rails and PHP, the last one counts.
// It refuses nothing, since most forms that it sees are bound for applications that ignore the field.
func Method(form []byte, contentType string) (method string) {
	mediaType, params, _ := mime.ParseMediaType(contentType)
	if strings.HasPrefix(mediaType, "multipart/") {
		return methodInParts(multipart.NewReader(bytes.NewReader(form), params["boundary"]))
	}
	for pair := range bytes.SplitSeq(form, []byte("&")) {
		escapedName, escapedValue, _ := bytes.Cut(pair, []byte("="))
		if name, _ := url.QueryUnescape(string(escapedName)); isMethodField(name) {
			method, _ = url.QueryUnescape(string(escapedValue))
		}
	}
	return method
}

func methodInParts(parts *multipart.Reader) (method string) {
	for {
		part, err := parts.NextRawPart()
		if err != nil {
			return method
		}
		if isMethodField(part.FormName()) {
			value, _ := io.ReadAll(io.LimitReader(part, maxMethod))
			method = string(value)
		}
	}
}

// isMethodField follows PHP, which drops leading spaces and reads a dot as an underscore.
func isMethodField(name string) bool {
	name = strings.TrimLeft(name, " ")
	return name == methodField || name == "."+methodField[1:]
}
