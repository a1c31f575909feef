package admin

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/flyball/flyball/internal/observe/traffic"
	"github.com/flyball/flyball/internal/rules"
	"github.com/flyball/flyball/internal/rules/keys"
	"github.com/flyball/flyball/internal/rules/operator"
)

var errUnknownFingerprint = invalid("that fingerprint stands for no key that this instance saw in the last minute; give the key itself")

// subjectOf lets the top lists fill in what the policy cannot know: the key
// behind a fingerprint, and the plan of a client that only its tokens describe.
func (h *Handler) subjectOf(ctx context.Context, engine *rules.Engine, request KeyRequest) (operator.Subject, error) {
	subject := operator.Subject{Text: strings.TrimSpace(request.Client), Rule: request.Rule, Plan: request.Plan}
	sightings := h.sightingsOf(engine, subject)
	if len(sightings) == 0 {
		var err error
		subject.Text, err = readTyped(ctx, engine, subject.Text)
		if err != nil {
			return subject, err
		}
		if strings.Contains(subject.Text, "sha256:") {
			return subject, errUnknownFingerprint
		}
		return subject, nil
	}
	if who, _, err := operator.Of(engine).Lookup(ctx, operator.Subject{Text: subject.Text}); err != nil || who.Kind != "value" {
		return subject, err
	}
	label, seen := subject.Text, sightings[0]
	subject.Public = seen.Key == label
	subject.Plan = cmp.Or(subject.Plan, seen.Plan)
	if subject.Public {
		return subject, nil
	}
	subject.Text = seen.Key
	if subject.Rule == "" {
		if who, _, err := operator.Of(engine).Lookup(ctx, subject); err == nil && who.Label == label {
			return subject, nil // It is as if the key itself were given, so all its rules apply.
		}
	}
	subject.Rule, subject.Charged = seen.Rule, true
	return subject, nil
}

// sightingsOf leaves out keys that their rule no longer shows by that label: a reload
// may have keyed it on something public, under which an old secret would be shown whole.
func (h *Handler) sightingsOf(engine *rules.Engine, subject operator.Subject) []traffic.Sighting {
	return slices.DeleteFunc(h.Recorder.Sightings(subject.Text), func(seen traffic.Sighting) bool {
		name, ofAddress := strings.CutSuffix(seen.Rule, "/address")
		rule := engine.File().Rule(name)
		return rule == nil || subject.Rule != "" && seen.Rule != subject.Rule ||
			!ofAddress && keys.Label(rule, seen.Key) != subject.Text
	})
}
