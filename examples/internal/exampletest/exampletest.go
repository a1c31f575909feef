// Package exampletest checks the examples of web frameworks.
package exampletest

import (
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
)

// WantLimit checks that h says hello exactly limit times, counting down in its headers, and then refuses.
func WantLimit(t *testing.T, h http.Handler, method, path string, limit int) {
	t.Helper()
	send := func() *httptest.ResponseRecorder {
		w := httptest.NewRecorder()
		h.ServeHTTP(w, httptest.NewRequest(method, path, nil))
		return w
	}
	for i := range limit {
		w := send()
		remaining := strings.Join(w.Result().Header.Values("RateLimit-Remaining"), ",")
		if w.Code != http.StatusOK || w.Body.String() != "hello" || remaining != strconv.Itoa(limit-1-i) {
			t.Fatalf("request %d: %d %v %s", i+1, w.Code, w.Header(), w.Body)
		}
	}
	w := send()
	if body := w.Body.String(); w.Code != http.StatusTooManyRequests || w.Result().Header.Get("Retry-After") == "" ||
		!strings.Contains(body, "rate_limit_exceeded") || strings.Contains(body, "hello") {
		t.Errorf("past the limit: %d %v %s", w.Code, w.Header(), body)
	}
}
