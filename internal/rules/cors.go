package rules

import (
	"net/http"
	"slices"
	"strings"

	"github.com/flyball/flyball/internal/httpx"
)

func exposedHeaders(dialects httpx.Dialects) string {
	return strings.Join(append(dialects.Names(), httpx.ShouldRetry, UnknownHeader, "Grpc-Status", "Grpc-Message"), ", ")
}

// ExposedHeaders returns the Access-Control-Expose-Headers that let a page read our headers.
func (e *Engine) ExposedHeaders() string { return e.exposed }

// AllowedOrigin returns the Access-Control-Allow-Origin for a request, or "".
func (e *Engine) AllowedOrigin(request http.Header) string {
	cors := e.file.CORS
	if cors == nil {
		return ""
	}
	switch origin := request.Get("Origin"); {
	case origin == "" || slices.Contains(cors.Origins, strings.ToLower(origin)):
		return origin
	case slices.Contains(cors.Origins, "*"):
		return "*"
	}
	return ""
}

// isPreflight reports whether a browser asks leave for a page that the policy allows. A preflight has
// no body or API key and is not the page's own doing, so it is counted apart from the call that follows it.
func (e *Engine) isPreflight(req *Request) bool {
	return looksLikePreflight(req) && e.AllowedOrigin(req.Header) != ""
}
