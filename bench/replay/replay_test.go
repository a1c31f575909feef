//go:build linux

// Package replay times "flyball replay" from start to exit, on a log file that it generates.
package replay

import (
	"bufio"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/flyball/flyball/internal/testenv/e2e"
)

var lines = flag.Int("lines", 10_000_000, "the length of each log")

func TestMain(m *testing.M) { e2e.Main(m) }

// A format writes one line.
type format func(w io.Writer, at time.Time, address string, item int)

func combined(w io.Writer, at time.Time, address string, item int) {
	fmt.Fprintf(w, `%s - - [%s] "GET /v1/items/%d?page=2 HTTP/1.1" 200 5120 "-" "Mozilla/5.0 (X11; Linux x86_64) Firefox/140.0"`+"\n",
		address, at.Format("02/Jan/2006:15:04:05 -0700"), item)
}

func jsonLine(w io.Writer, at time.Time, address string, item int) {
	fmt.Fprintf(w, `{"time":"%s","remote_addr":"%s","method":"GET","uri":"/v1/items/%d?page=2","status":200,"bytes":5120}`+"\n",
		at.Format(time.RFC3339Nano), address, item)
}

func jsonLineWithKey(w io.Writer, at time.Time, address string, item int) {
	fmt.Fprintf(w, `{"time":"%s","remote_addr":"%s","uri":"/v1/items/%d?page=2","status":200,"http_x_api_key":"key_%[2]x"}`+"\n",
		at.Format(time.RFC3339Nano), address, item)
}

func csvRow(w io.Writer, at time.Time, address string, item int) {
	fmt.Fprintf(w, "%s,%s,%d\n", at.Format(time.RFC3339Nano), address, 1+item%3)
}

// writeLog writes 2,500 requests a second from clients drawn at random, up to two seconds out of order.
func writeLog(b *testing.B, header string, line format, clients int) string {
	file, err := os.Create(filepath.Join(b.TempDir(), "access.log"))
	if err != nil {
		b.Fatal(err)
	}
	defer file.Close()
	w, random, start := bufio.NewWriterSize(file, 1<<20), rand.New(rand.NewPCG(1, 2)), time.Date(2026, 1, 2, 0, 0, 0, 0, time.UTC)
	_, _ = w.WriteString(header)
	for i := range *lines {
		at, client := start.Add(time.Duration(400*i+random.IntN(2e6))*time.Microsecond), random.IntN(clients)
		line(w, at, fmt.Sprintf("11.%d.%d.%d", client>>16, byte(client>>8), byte(client)), random.IntN(1e6))
	}
	if err := errors.Join(w.Flush(), file.Sync()); err != nil { // or writing it out would compete with the first run
		b.Fatal(err)
	}
	return file.Name()
}

func measure(b *testing.B, log string, args ...string) {
	e2e.Binary(b)
	var peak int64
	var cpu time.Duration
	for b.Loop() {
		cmd := e2e.Command(b, "", append([]string{"replay", log, "--json"}, args...)...)
		output, err := cmd.Output()
		var report struct {
			Requests int
			Results  []struct{ Requests int }
		}
		if err != nil || json.Unmarshal(output, &report) != nil || len(report.Results) == 0 || report.Results[0].Requests != *lines {
			b.Fatalf("%v: the rule did not meet all %d requests: %+v", err, *lines, report)
		}
		cpu += cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
		peak = max(peak, cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)
	}
	b.ReportMetric(float64(b.N**lines)/b.Elapsed().Seconds(), "lines/s")
	b.ReportMetric(float64(b.N**lines)/cpu.Seconds(), "lines/cpu-s")
	b.ReportMetric(float64(peak)*1024/1e6, "peak-MB")
}

func BenchmarkReplay(b *testing.B) {
	for _, clients := range []int{1, 10_000, 1_000_000} {
		b.Run(fmt.Sprintf("clients=%d", clients), func(b *testing.B) {
			log := writeLog(b, "", combined, clients)
			for _, algorithm := range []string{"token_bucket", "leaky_bucket", "fixed_window", "sliding_counter", "sliding_log"} {
				b.Run(algorithm, func(b *testing.B) { measure(b, log, "--limit", "15/min", "--algorithm", algorithm) })
			}
			policy := filepath.Join(b.TempDir(), "flyball.yaml")
			e2e.WriteFile(b, policy, `rules: [{name: items, match: ["GET /v1/items/{id}"], key: ip, limit: 1000/hour}]`)
			b.Run("route", func(b *testing.B) { measure(b, log, "--config", policy) })
			dir := b.TempDir()
			if err := e2e.Command(b, dir, "init").Run(); err != nil {
				b.Fatal(err)
			}
			b.Run("starter", func(b *testing.B) { measure(b, log, "--config", filepath.Join(dir, "flyball.yaml")) })
		})
	}
}

// BenchmarkHeaderKey times a rule that also limits each address, so that its log cannot be split into parts.
func BenchmarkHeaderKey(b *testing.B) {
	policy := filepath.Join(b.TempDir(), "flyball.yaml")
	e2e.WriteFile(b, policy, `rules: [{name: api, key: "header:X-API-Key", limit: 15/min}]`)
	for _, clients := range []int{10_000, 1_000_000} {
		b.Run(fmt.Sprintf("clients=%d", clients), func(b *testing.B) {
			measure(b, writeLog(b, "", jsonLineWithKey, clients), "--config", policy)
		})
	}
}
