package main

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestDecisionsReachTheMetrics(t *testing.T) {
	handler := newHandler()
	get := func(path string) string {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, path, nil))
		return w.Body.String()
	}
	for range 8 {
		get("/")
	}
	metrics := get("/metrics")
	for _, want := range []string{
		`rate_limit_decisions_total{limit="calls",outcome="allowed"} 5`,
		`rate_limit_decisions_total{limit="calls",outcome="refused"} 3`,
	} {
		if !strings.Contains(metrics, want+"\n") {
			t.Errorf("no %s in:\n%s", want, metrics)
		}
	}
}
