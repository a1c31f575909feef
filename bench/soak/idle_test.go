package soak

import (
	"fmt"
	"net"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/flyball/flyball/internal/testenv/e2e"
)

// BenchmarkIdleConnections times requests beside 4,000 connections: half idle after a request, half stalled in their headers.
func BenchmarkIdleConnections(b *testing.B) {
	const held, requests = 4000, 2000 // One address may hold only half of the connections.
	gateway := e2e.Serve(b, "--upstream", serve(b, answerOK), "--limit", "1000000/s", "--admin", "127.0.0.1:0")
	for i := range held {
		conn, err := net.Dial("tcp", gateway.Gateway)
		if err != nil {
			b.Fatal(err)
		}
		b.Cleanup(func() { _ = conn.Close() })
		if _, err = fmt.Fprint(conn, "GET / HTTP/1.1\r\nHost: api\r\n"+[]string{"", "\r\n"}[i%2]); err == nil && i%2 == 1 {
			_, err = conn.Read(make([]byte, 1024))
		}
		if err != nil {
			b.Fatal(err)
		}
	}
	latencies := make([]time.Duration, requests)
	for i := range latencies {
		sent := time.Now()
		if status := e2e.Get(b, gateway.URL("/")).Status; status != http.StatusOK {
			b.Fatalf("status %d", status)
		}
		latencies[i] = time.Since(sent)
	}
	if open := metric(b, gateway, "process_open_fds"); open < held {
		b.Fatalf("only %.0f connections were still open", open)
	}
	slices.Sort(latencies)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(latencies[requests*99/100].Microseconds()), "p99-µs")
	b.ReportMetric(metric(b, gateway, "process_resident_memory_bytes")/1e6, "MB")
}
