package main

import (
	"net/http"
	"testing"

	"github.com/flyball/flyball/examples/internal/exampletest"
)

func TestLimits(t *testing.T) {
	exampletest.WantLimit(t, newHandler(), http.MethodGet, "/hello", 20)
}
