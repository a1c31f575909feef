// Package replay runs access logs through the real rules and limiter, on the logs' own clock, and
// reports what they would have done. It counts in memory, evicts nothing, and contacts no store or URL.
package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/internal/accesslog"
	"github.com/flyball/flyball/internal/config"
)

// Options say what to find out. Set exactly one of Policies, Rule.Limit and Share.
type Options struct {
	Policies []*config.File // one, or two to compare

	// Rule is a policy's only rule, not yet validated. Without a Key it tells clients apart as the log does.
	Rule    config.Rule
	Compare bool // try Rule under each algorithm

	// Share asks for a token bucket over Period, with Rule's key, that leaves this percentage of clients untouched.
	Share  float64
	Period time.Duration

	Anonymous bool // take every caller for one without an API key or token
	Top       int  // how many clients to list
	Log       accesslog.Options

	// Progress is told now and then how many lines are read, with a total of 0, and then how many are replayed.
	Progress func(done, total int)
}

// A Source is a log file.
type Source struct {
	Name string
	Open func() (io.ReadCloser, error)
}

// Run reads the sources and replays them as one log.
func Run(ctx context.Context, sources []Source, o Options) (*Report, error) {
	if o.Progress == nil {
		o.Progress = func(int, int) {}
	}
	policies, err := o.policies()
	if err != nil {
		return nil, err
	}
	log, err := o.read(ctx, sources, policies)
	if err != nil {
		return nil, err
	}
	report := &Report{
		Requests: log.Requests, Skipped: log.Skipped.Count, SkippedLines: log.Skipped.First, Results: []Result{},
		From: instant(log.First), To: instant(log.Last), comparison: o.Compare,
	}
	if len(o.Policies) == 0 && len(o.Rule.Key) == 0 && !namesClients(log) {
		if o.Rule.Key = []config.KeyPart{{Kind: config.KeyIP}}; !log.Has(accesslog.Address) {
			o.Rule.Key[0].Kind = config.KeyGlobal
			report.note("The log names no clients, so all its requests share one limit. If it does name them, say where with --key-field.")
		}
		if policies, err = o.policies(); err != nil {
			return nil, err
		}
	}
	if o.Share > 0 {
		if report.Suggestion, policies[0], err = suggest(ctx, log, policies[0], &o); err != nil {
			return nil, err
		}
	}
	runs, err := o.replay(ctx, log, policies)
	if err != nil {
		return nil, err
	}
	report.gather(runs, &o)
	return report, nil
}

var algorithms = []flyball.Algorithm{
	flyball.AlgorithmFixedWindow, flyball.AlgorithmSlidingLog, flyball.AlgorithmSlidingCounter,
	flyball.AlgorithmTokenBucket, flyball.AlgorithmLeakyBucket,
}

// policies returns those to replay. For a suggestion that is, so far, one that only finds the keys.
func (o *Options) policies() ([]*config.File, error) {
	if len(o.Policies) > 0 {
		return o.Policies, nil
	}
	variants := []config.Rule{o.Rule}
	if o.Share > 0 {
		variants[0].Limit = config.ForAll(config.Rate{Count: 1, Period: o.Period})
	}
	if o.Compare {
		variants = nil
		for _, algorithm := range algorithms {
			variants = append(variants, underAlgorithm(o.Rule, algorithm))
		}
	}
	var policies []*config.File
	for _, rule := range variants {
		policy, err := policyOf(rule)
		if err != nil {
			return nil, err
		}
		policies = append(policies, policy)
	}
	return policies, nil
}

func underAlgorithm(rule config.Rule, algorithm flyball.Algorithm) config.Rule {
	rate, _ := rule.Limit.For(config.DefaultPlan)
	rate.Period, rate.Calendar = cmp.Or(rate.Period, calendarSpans[rate.Calendar]), ""
	rule.Limit, rule.Algorithm = config.ForAll(rate), algorithm
	if algorithm != flyball.AlgorithmTokenBucket {
		rule.Burst = nil
	}
	if algorithm != flyball.AlgorithmLeakyBucket {
		rule.Queue = nil
	}
	return rule
}

func policyOf(rule config.Rule) (*config.File, error) {
	rule.Name = "default"
	policy := &config.File{Rules: []config.Rule{rule}}
	return policy, policy.Validate()
}

func (o *Options) read(ctx context.Context, sources []Source, policies []*config.File) (*accesslog.Log, error) {
	options := withNeeds(o.Log, policies)
	options.Progress = func(lines int) { o.Progress(lines, 0) }
	log, err := accesslog.New(options)
	if err != nil {
		return nil, err
	}
	for _, source := range sources {
		file, err := source.Open()
		if err != nil {
			return nil, err
		}
		if err := errors.Join(log.Read(ctx, source.Name, file), file.Close()); err != nil {
			return nil, err
		}
	}
	return log, nil
}

func (o *Options) replay(ctx context.Context, log *accesslog.Log, policies []*config.File) ([]*run, error) {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(min(runtime.GOMAXPROCS(0), 2)) // each holds its clients' state
	progress := &progress{total: log.Requests * len(policies), tell: o.Progress}
	runs := make([]*run, len(policies))
	for i, policy := range policies {
		group.Go(func() (err error) {
			runs[i], err = replayPolicy(ctx, log, policy, o, progress)
			return err
		})
	}
	return runs, group.Wait()
}

func (r *Report) gather(runs []*run, o *Options) {
	r.Timeline = runs[0].timeline
	for _, run := range runs {
		r.Results = append(r.Results, run.results...)
		r.NotReplayed = append(r.NotReplayed, run.omitted...)
		for _, note := range run.notes {
			r.note(note)
		}
		if len(o.Policies) > 0 {
			r.Policies = append(r.Policies, run.total)
		}
	}
	if len(o.Policies) == 2 {
		r.Changes = changes(runs[0].refusedCallers, runs[1].refusedCallers, o.Top)
	}
}

func (r *Report) note(text string) {
	if !slices.Contains(r.Notes, text) {
		r.Notes = append(r.Notes, text)
	}
}

func changes(before, after map[string]int, top int) *Changes {
	c := &Changes{Gainers: []Change{}, Losers: []Change{}}
	for caller, refused := range before {
		if after[caller] < refused {
			c.Gainers = append(c.Gainers, Change{printable(caller), refused, after[caller]})
		}
	}
	for caller, refused := range after {
		if before[caller] < refused {
			c.Losers = append(c.Losers, Change{printable(caller), before[caller], refused})
		}
	}
	greatest := func(list []Change) []Change {
		size := func(c Change) int { return max(c.Before-c.After, c.After-c.Before) }
		slices.SortFunc(list, func(a, b Change) int { return cmp.Or(size(b)-size(a), cmp.Compare(a.Client, b.Client)) })
		return list[:min(len(list), top)]
	}
	return &Changes{len(c.Gainers), len(c.Losers), greatest(c.Gainers), greatest(c.Losers)}
}

// counted returns a number with its noun, which takes an s for its plural.
func counted[N int | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%s %ss", number(n), noun)
}
