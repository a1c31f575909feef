package main

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/flyball/flyball"
)

func TestEachAddressIsLimited(t *testing.T) {
	now := time.Now()
	handler := newHandler(flyball.New(flyball.Config{Now: func() time.Time { return now }}))
	expect := func(address string, want int) {
		t.Helper()
		request := httptest.NewRequest(http.MethodGet, "/hello", nil)
		request.RemoteAddr = address + ":1234"
		response := httptest.NewRecorder()
		handler.ServeHTTP(response, request)
		if response.Code != want {
			t.Fatalf("%s got %d, want %d", address, response.Code, want)
		}
	}

	for range 3 {
		expect("192.0.2.1", http.StatusOK)
	}
	expect("192.0.2.1", http.StatusTooManyRequests)
	expect("192.0.2.2", http.StatusOK)

	now = now.Add(30 * time.Second)
	expect("192.0.2.1", http.StatusOK)
	expect("192.0.2.1", http.StatusTooManyRequests)
}
