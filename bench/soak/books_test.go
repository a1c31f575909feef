package soak

import (
	"encoding/json"
	"maps"
	"math"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/flyball/flyball/internal/testenv/e2e"
)

// An account is one client under one rule.
type account struct{ client, rule string }

// A total is in the rule's units, which for the budget are millionths of a dollar.
type total struct{ requests, units int64 }

// A ledger is what the upstreams have served.
type ledger struct {
	mu     sync.Mutex
	totals map[account]total
}

func (l *ledger) add(client, rule string, units int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.totals == nil {
		l.totals = map[account]total{}
	}
	before := l.totals[account{client, rule}]
	l.totals[account{client, rule}] = total{before.requests + 1, before.units + int64(units)}
}

func (l *ledger) read() map[account]total {
	l.mu.Lock()
	defer l.mu.Unlock()
	return maps.Clone(l.totals)
}

func unitsOf(rule string, figure float64) int64 {
	if rule == "budget" {
		figure *= 1e6
	}
	return int64(math.Round(figure))
}

// quotaBooks holds the quotas in Redis against the ledger.
type quotaBooks struct {
	b       *testing.B
	served  *ledger
	offsets map[account]int64 // The quotas lack this much for reasons that earlier rounds have accounted for.
}

// compare fails unless the quotas have grown in this round by just what was served, or Redis was emptied.
func (q *quotaBooks) compare(gateway *e2e.Server, after fault) {
	time.Sleep(2 * time.Second) // The last settlements arrive, and what was prefetched goes back.
	offsets := map[account]int64{}
	for a, served := range q.served.read() {
		if a.client == quitter {
			continue
		}
		offsets[a] = served.units - q.used(gateway, a)
		if lacking := offsets[a] - q.offsets[a]; lacking != 0 && !after.empties {
			q.b.Errorf("after %s, the quota of %v lacks %d of what was served", after.name, a, lacking)
		}
	}
	q.offsets = offsets
}

func (q *quotaBooks) used(gateway *e2e.Server, a account) int64 {
	var usage struct {
		Limits []struct {
			Rule string
			Used float64
		}
	}
	answer := e2e.Get(q.b, gateway.URL("/rate_limit"), "X-API-Key: "+a.client).Body
	if err := json.Unmarshal([]byte(answer), &usage); err == nil {
		for _, limit := range usage.Limits {
			if limit.Rule == a.rule {
				return unitsOf(a.rule, limit.Used)
			}
		}
	}
	q.b.Errorf("no usage of %v in %s", a, answer)
	return 0
}

// wantTheLogsToAddUp stops the gateways, and holds their decision logs against the ledger.
// A client that hangs up pays only for the part that it was sent, so only its requests are compared.
func wantTheLogsToAddUp(b *testing.B, gateways []*e2e.Server, served *ledger) {
	args := []string{"usage", "--json", "--period", "total"}
	for _, gateway := range gateways {
		if err := gateway.Stop(syscall.SIGTERM); err != nil {
			b.Error(err)
		}
		args = append(args, filepath.Join(gateway.Cmd.Dir, "decisions.jsonl"))
	}
	var report struct {
		Missing int64 `json:"missing_lines"`
		Skipped int64 `json:"skipped_lines"`
		Rows    []struct {
			Client, Rule string
			Requests     int64
			Charged      float64
		}
	}
	output, err := e2e.Command(b, "", args...).Output()
	if err == nil {
		err = json.Unmarshal(output, &report)
	}
	if err != nil || report.Missing+report.Skipped > 0 {
		b.Fatalf("the logs have %d lines missing and %d unreadable; error: %v", report.Missing, report.Skipped, err)
	}
	logged := map[account]total{}
	for _, row := range report.Rows {
		logged[account{row.Client, row.Rule}] = total{row.Requests, unitsOf(row.Rule, row.Charged)}
	}
	totals := served.read()
	if want := 4*len(customers) + 2; len(totals) != want {
		b.Errorf("the upstreams served %d accounts, want %d", len(totals), want)
	}
	var billed int64
	for a, want := range totals {
		got := logged[a]
		if got.requests != want.requests || got.units == 0 || got.units != want.units && a.client != quitter {
			b.Errorf("%v was served %+v, and the logs say %+v", a, want, got)
		}
		billed += got.requests
	}
	b.ReportMetric(float64(billed), "charges-compared")
}
