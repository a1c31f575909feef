package admin

import (
	"context"
	"iter"
	"slices"
	"strings"

	"github.com/flyball/flyball/internal/rules"
	"github.com/flyball/flyball/internal/rules/clients"
	"github.com/flyball/flyball/internal/rules/config"
	"github.com/flyball/flyball/internal/rules/keys"
	"github.com/flyball/flyball/internal/rules/operator"
	"github.com/flyball/flyball/internal/words"
)

const mostSuggestions = 8

// A stranger is a subject that is no client and no address, and of which there is no trace.
type stranger struct {
	suggestions []string
	possible    bool // A request could bring it as a key.
	untold      bool // This instance cannot tell that it has left no trace.
	miscased    bool // The first suggestion differs only in case.
}

// meet returns the subject of a request, and also a stranger if nothing is known of that subject.
func (h *Handler) meet(ctx context.Context, engine *rules.Engine, request KeyRequest) (operator.Subject, *stranger, error) {
	subject, err := h.subjectOf(ctx, engine, request)
	if err != nil || subject.Public || subject.Charged || subject.Text == "" {
		return subject, nil, err
	}
	who, standings, err := operator.Of(engine).Lookup(ctx, subject)
	if err != nil || who.Kind != "value" {
		return subject, nil, err
	}
	traced := subject.Plan != "" || len(h.Recorder.Sightings(who.Label)) > 0
	found := &stranger{possible: mayBeUnmet(ctx, engine, subject.Text)}
	for _, s := range standings {
		if s.Shared {
			continue
		}
		rule := engine.File().Rule(s.Rule)
		brought := canBeBrought(engine.File(), rule)
		found.possible = found.possible || brought
		found.untold = found.untold || s.Untold != "" || s.Degraded && brought
		subject.Public = subject.Public || s.Used > 0 && !slices.ContainsFunc(rule.Key, isSecret)
		traced = traced || hasTrace(s)
	}
	if traced {
		return subject, nil, nil
	}
	found.suggestions = words.Similar(subject.Text, h.names(engine), mostSuggestions)
	if slices.Contains(found.suggestions, subject.Text) { // It is listed under another rule than the one that was named.
		return subject, nil, nil
	}
	found.miscased = len(found.suggestions) > 0 && strings.EqualFold(found.suggestions[0], subject.Text)
	return subject, found, nil
}

// mayBeUnmet reports whether text may name a client that this instance has not met.
func mayBeUnmet(ctx context.Context, engine *rules.Engine, text string) bool {
	directory := engine.Options().Clients
	if directory == nil {
		return false
	}
	_, _, doubt := directory.Find(ctx, text)
	return doubt.Cause != clients.Certain
}

func isSecret(part config.KeyPart) bool { return keys.IsSecret(part.Kind) }

func hasTrace(s operator.Standing) bool {
	return s.Used > 0 || s.Granted > 0 || !s.BannedUntil.IsZero() || !s.OverrideUntil.IsZero()
}

// canBeBrought reports whether a request can have a key under r that is neither an address nor a client of the policy.
func canBeBrought(file *config.File, r *config.Rule) bool {
	return file.API != nil || r.At == config.App || len(r.Key) > 1 || !r.HasKey(config.KeyClient)
}

// names returns the names to suggest: the clients in the file, and whoever called in the last minute.
func (h *Handler) names(engine *rules.Engine) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, label := range h.Recorder.Labels() {
			if !strings.Contains(label, "sha256:") && !yield(label) {
				return
			}
		}
		if directory := engine.Options().Clients; directory != nil {
			directory.Names()(yield)
		}
	}
}

// explain makes the report say that the subject is unknown, so that nobody takes it for a client with a full allowance.
func (s *stranger) explain(report *Report) {
	report.Suggestions = s.suggestions
	if !s.untold {
		report.Unknown, report.Limited, report.LimitedBy, report.Unsure = true, false, "", false
		report.Verdict = "No such client is known, and nothing is counted under that key."
	}
	if len(s.suggestions) > 0 {
		report.Verdict += " Did you mean " + s.names() + "?"
	}
	if !s.possible {
		report.About, report.Rules = "Not a known client or an address", []Standing{}
	}
}

func (s *stranger) names() string {
	return strings.Join(s.suggestions[:min(len(s.suggestions), 3)], " or ")
}

// objection says why a change would have no effect. There is none if it may be meant for a key that has yet to call.
func (s *stranger) objection() error {
	switch {
	case s == nil || s.possible && !s.miscased:
		return nil
	case s.possible:
		return invalid("there is no such client, so nothing was changed; perhaps you meant %s, and if not, give its plan", s.names())
	case len(s.suggestions) > 0:
		return invalid("there is no such client, so nothing was changed; perhaps you meant %s", s.names())
	}
	return invalid("there is no such client, so nothing was changed")
}
