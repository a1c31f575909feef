package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/flyball/flyball/internal/engine/core"
	"github.com/flyball/flyball/internal/rules"
	"github.com/flyball/flyball/internal/rules/config"
	"github.com/flyball/flyball/internal/rules/operator"
)

// A KeyRequest is the body of a POST to /v1/keys/ACTION. It may hold an API key, which is why it is not a query.
type KeyRequest struct {
	Client string `json:"client"`           // It is a name, an address, a key, or a listed fingerprint.
	Rule   string `json:"rule,omitempty"`   // It narrows the action to one rule.
	Plan   string `json:"plan,omitempty"`   // It is for a client that the policy cannot look up.
	For    string `json:"for,omitempty"`    // It is how long a ban or an override lasts.
	Limit  string `json:"limit,omitempty"`  // It is an override's limit, or "off" to end it.
	ID     string `json:"id,omitempty"`     // It names a top-up, or the ban or override to lift.
	Amount Amount `json:"amount,omitempty"` // It is the size of a top-up.
}

const (
	maxRequestBytes = 64 << 10
	storeTimeout    = 5 * time.Second
)

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", operator.ErrBadSubject, fmt.Sprintf(format, args...))
}

// keyEndpoint makes an HTTP handler from a function that answers a KeyRequest.
func keyEndpoint[T any](answer func(context.Context, *http.Request, KeyRequest) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var request KeyRequest
		body := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxRequestBytes))
		body.DisallowUnknownFields()
		if err := body.Decode(&request); err != nil {
			writeProblem(w, http.StatusBadRequest, "bad_request", fmt.Sprintf(`The body must be JSON such as {"client":"acme"}: %v.`, err))
			return
		}
		// An action may take several steps, and a caller who hangs up must not leave it half done.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), storeTimeout)
		defer cancel()
		switch result, err := answer(ctx, r, request); {
		case err == nil:
			writeJSON(w, http.StatusOK, result)
		case errors.Is(err, operator.ErrBadSubject):
			cause := strings.TrimPrefix(err.Error(), operator.ErrBadSubject.Error()+": ")
			writeProblem(w, http.StatusBadRequest, "bad_request", sentence(cause))
		case errors.Is(err, core.ErrTooManyOverrides):
			writeProblem(w, http.StatusConflict, "too_many_overrides", sentence(err.Error()))
		default:
			writeProblem(w, http.StatusServiceUnavailable, "store_unavailable", sentence("the store did not confirm that: "+err.Error()))
		}
	}
}

// sentence makes a sentence of text. It does not capitalize a first word that may be a name.
func sentence(text string) string {
	word, _, _ := strings.Cut(text, " ")
	if slices.Contains([]string{"the", "there", "that", "it", "give", "name", "rule", "say", "only"}, word) {
		text = strings.ToUpper(text[:1]) + text[1:]
	}
	return text + "."
}

func (h *Handler) show(ctx context.Context, _ *http.Request, request KeyRequest) (Report, error) {
	if counters := h.descriptorsOf(request); len(counters) > 0 {
		return h.reportDescriptors(ctx, request, counters)
	}
	engine := h.policy.Load().Engine
	subject, stranger, err := h.meet(ctx, engine, request)
	if err != nil {
		return Report{}, err
	}
	report, err := h.report(ctx, engine, subject)
	if err == nil && stranger != nil {
		stranger.explain(&report)
	}
	return report, err
}

// An action changes a subject, and returns who that turned out to be.
type action func(context.Context, *rules.Engine, operator.Subject, KeyRequest) (operator.Who, error)

// change carries out an action, logs it, and reports on the client afterwards.
func (h *Handler) change(name string, act action) http.HandlerFunc {
	return keyEndpoint(func(ctx context.Context, r *http.Request, request KeyRequest) (Report, error) {
		if request.Limit != "" && name != "override" || request.For != "" && name != "override" && name != "ban" {
			return Report{}, invalid("only an override takes a limit, and only that or a ban a duration")
		}
		if request.Amount != "" {
			return Report{}, invalid("only a grant takes an amount")
		}
		if counters := h.descriptorsOf(request); len(counters) > 0 {
			return h.changeDescriptors(ctx, r, name, request, counters)
		}
		engine := h.policy.Load().Engine
		subject, stranger, err := h.meet(ctx, engine, request)
		if err == nil && name != "forget" { // A lookup's answer that a key is unknown can be forgotten too.
			err = stranger.objection()
		}
		if err != nil {
			return Report{}, err
		}
		who, err := act(ctx, engine, subject, request)
		if !errors.Is(err, operator.ErrBadSubject) {
			h.audit(r, Action{Action: name, Client: who.Label, Rule: subject.Rule, Limit: request.Limit, For: request.For}, err)
		}
		if err != nil {
			return Report{}, err
		}
		return h.report(ctx, engine, subject)
	})
}

func reset(ctx context.Context, engine *rules.Engine, subject operator.Subject, _ KeyRequest) (operator.Who, error) {
	return operator.Of(engine).Reset(ctx, subject)
}

func forget(ctx context.Context, engine *rules.Engine, subject operator.Subject, _ KeyRequest) (operator.Who, error) {
	return operator.Of(engine).Forget(ctx, subject)
}

func unban(ctx context.Context, engine *rules.Engine, subject operator.Subject, _ KeyRequest) (operator.Who, error) {
	return operator.Of(engine).Unban(ctx, subject)
}

func ban(ctx context.Context, engine *rules.Engine, subject operator.Subject, request KeyRequest) (operator.Who, error) {
	length, err := lengthOf(request)
	if err != nil {
		return operator.Who{}, err
	}
	return operator.Of(engine).Ban(ctx, subject, length)
}

func override(ctx context.Context, engine *rules.Engine, subject operator.Subject, request KeyRequest) (operator.Who, error) {
	if strings.EqualFold(strings.TrimSpace(request.Limit), "off") {
		return operator.Of(engine).ClearOverride(ctx, subject)
	}
	length, err := lengthOf(request)
	if err != nil {
		return operator.Who{}, err
	}
	return operator.Of(engine).Override(ctx, subject, request.Limit, length)
}

func lengthOf(request KeyRequest) (time.Duration, error) {
	if request.For == "" {
		return 0, invalid(`say how long it lasts, such as "for":"1h"`)
	}
	length, err := config.ParseDuration(request.For)
	if err != nil {
		return 0, invalid("%v", err)
	}
	return length, nil
}

func (h *Handler) lift(ctx context.Context, r *http.Request, request KeyRequest) (Intervention, error) {
	engine := h.policy.Load().Engine
	for _, found := range operator.Of(engine).Interventions() {
		if found.ID == request.ID {
			err := operator.Of(engine).Lift(ctx, found.ID)
			h.audit(r, Action{Action: "lift", Client: found.Label, Rule: found.Rule, Limit: found.Limit}, err)
			return Intervention(found), err
		}
	}
	return Intervention{}, invalid("there is no ban or override with that ID")
}
