package redisstore

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/internal/engine/core"
	"github.com/flyball/flyball/internal/money"
	"github.com/flyball/flyball/internal/testenv"
	"github.com/flyball/flyball/internal/testenv/redistest"
	"github.com/flyball/flyball/redisstore/internal/journal"
)

func filesIn(t *testing.T, dir string) []string {
	files, err := filepath.Glob(filepath.Join(dir, "*"))
	must(t, err)
	return files
}

// lastingLimits each hold 100. Their periods are long, so that the test does not cross the end of one.
func lastingLimits(t *testing.T) []flyball.Limit {
	tokyo, err := time.LoadLocation("Asia/Tokyo")
	must(t, err)
	cycle := time.Now().AddDate(0, 0, -10)
	return []flyball.Limit{
		monthly, flyball.TokenBucket("b", 2, year, 100), flyball.SlidingLog("l", 100, year), flyball.SlidingCounter("c", 100, year),
		core.InCycle(flyball.Quota("cycled", 100, flyball.Month, tokyo), cycle, false),
		core.InCurrency(flyball.Quota("budget", 100, flyball.Month, time.FixedZone("east", 3600)), money.OfCode("EUR")),
	}
}

func TestTheJournalOutlastsRestartsAndIsWrittenOnce(t *testing.T) {
	t.Parallel()
	server, limits := redistest.Start(t), lastingLimits(t)
	ban := flyball.Limit(core.NewBan("ban", "")).For("k")
	options := Options{JournalDir: t.TempDir()}
	server.Kill()
	for _, admitted := range []int{3, 2, 0} { // A slice is five, however often the process restarts.
		in := join(t, server.URL, options)
		for _, limit := range limits {
			want(t, "admitted under "+limit.Name(), in.admits(3, limit.For("k")), admitted)
		}
		in.allow(ban.Times(time.Hour.Microseconds()).As(flyball.Force))
		must(t, in.store.Close())
		want(t, "lines on a loss", in.log.count("is lost"), 0)
		want(t, "files", len(filesIn(t, options.JournalDir)), 1)
	}

	server.Restart()
	join(t, server.URL, Options{JournalDir: options.JournalDir, Prefix: "other:"})
	want(t, "files after a start with another prefix", len(filesIn(t, options.JournalDir)), 1)
	var starting sync.WaitGroup
	for range 4 {
		starting.Go(func() {
			store, err := Open(server.URL, options)
			if err == nil {
				err = store.Close()
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	starting.Wait()
	in := join(t, server.URL, Options{})
	for _, limit := range limits {
		want(t, "left under "+limit.Name(), in.remaining(limit.For("k")), 95)
	}
	want(t, "admitted under the ban", in.allow(ban.Times(0).As(flyball.Check)).Allowed, false)
	want(t, "files at the end", len(filesIn(t, options.JournalDir)), 0)
}

func TestARestartWithoutRedisLeavesWhatIsLeftOfABan(t *testing.T) {
	t.Parallel()
	server, options := redistest.Start(t), Options{JournalDir: t.TempDir()}
	ban := flyball.Limit(core.NewBan("ban", "")).For("k")
	server.Kill()
	var past clock
	past.pass(time.Now().Add(-time.Hour).Sub(past.now()))
	old := join(t, server.URL, options).on(&past)
	old.allow(ban.Times(3 * time.Hour.Microseconds()).As(flyball.Force))
	must(t, old.store.Close())
	d := join(t, server.URL, options).allow(ban.Times(0).As(flyball.Check))
	want(t, "the wait", d.RetryAfter.Round(time.Hour), 2*time.Hour)
}

func TestASuccessorThatStartedFirstTakesTheJournalWhenRedisIsBack(t *testing.T) {
	t.Parallel()
	server, options := redistest.Start(t), Options{JournalDir: t.TempDir()}
	server.Kill()
	old, successor := join(t, server.URL, options), join(t, server.URL, options)
	old.admits(3, monthly.For("k"))
	must(t, old.store.Close())
	server.Restart()
	testenv.Eventually(t, "the charges", func() bool { return successor.remaining(monthly.For("k")) == 97 })
}

func TestAJournalThatCannotBeSavedIsReported(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	server.Kill()
	in := join(t, server.URL, Options{JournalDir: filepath.Join(t.TempDir(), "missing")})
	in.admits(3, monthly.For("k"))
	must(t, in.store.Close())
	want(t, "lines on the loss", in.log.count(`is lost" entries=1`), 1)
}

func TestAJournalOfFormat1OpensAndADamagedOneStays(t *testing.T) {
	t.Parallel()
	frozen, err := os.ReadFile("testdata/journal-v1.json")
	must(t, err)
	saved, err := journal.Parse([]byte("\ufeff" + strings.ReplaceAll(string(frozen), "\n", "\r\n")))
	must(t, err)
	judge := newBackend(Options{}).fallback
	judge.Restore(saved, saved.Entries[0].Last)
	again, err := json.Marshal(judge.TakeLasting(saved.Entries[0].Last))
	must(t, err)
	want(t, "saved again", string(again), strings.TrimSpace(string(frozen)))

	server := redistest.Start(t)
	for cause, text := range map[string]string{
		"unexpected end":    string(frozen[:len(frozen)/2]),
		"a newer flyball":   strings.Replace(string(frozen), `"version":1`, `"version":2`, 1),
		"not a journal":     "{}",
		"no limit or no":    strings.Replace(string(frozen), `"limit":0`, `"limit":7`, 1),
		"impossible time":   strings.Replace(string(frozen), `"last":1798761660000000`, `"last":9223372036854775807`, 1),
		"an impossible":     strings.Replace(string(frozen), `"first":1798761600000000`, `"first":-9223372036854775808`, 1),
		"entry 0 has":       strings.Replace(string(frozen), `"last"`, `"lost"`, 1),
		"no amount":         strings.Replace(string(frozen), `"amount"`, `"amout"`, 1),
		"is not a journal":  strings.Replace(string(frozen), `"entries"`, `"entrees"`, 1),
		"allows nothing":    strings.Replace(string(frozen), `"limit":5000000,`, "", 1),
		"unknown algorithm": strings.Replace(string(frozen), "fixed_window", "other", 1),
	} {
		dir := t.TempDir()
		name := join(t, server.URL, Options{}).store.backend.journalStem + "old" + journalSuffix
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
		want(t, "lines that say "+cause, join(t, server.URL, Options{JournalDir: dir}).log.count(cause), 1)
		want(t, "files", len(filesIn(t, dir)), 1)
	}
}
