package clients

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"reflect"
	"strings"
	"sync/atomic"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/internal/rules/config"
	"github.com/flyball/flyball/internal/sparselog"
)

const (
	maxTokenBytes = 16 << 10
	clockSkew     = 30 * time.Second // It is forgiven in nbf, but not in exp.

	suspectWait = time.Second // A suspect waits this long for its turn to have a token checked.
)

// suspects is the one gate for networks that have lately sent a false token, so that they cannot occupy every core.
var suspects = gateID{kind: &gateKind{width: 1}}

// tokens verifies JWTs, each once.
type tokens struct {
	settings config.JWT
	options  Options
	parser   *jwt.Parser
	checks   *jwt.Validator
	gates    *gates
	signers  atomic.Pointer[keySet]
	jwks     *jwks // It is nil with static keys, and offline.
	known    roster
	log      *sparselog.Log
}

// openTokens returns previous, which may be nil, if nothing about it has changed.
func openTokens(settings config.JWT, options Options, previous *tokens) (*tokens, error) {
	signers, err := staticKeys(settings)
	if err != nil {
		return nil, fmt.Errorf("clients.jwt.key_file: %w", err)
	}
	if previous != nil && reflect.DeepEqual(previous.settings, settings) &&
		(settings.KeyFile == "" || bytes.Equal(signers.source, previous.signers.Load().source)) {
		return previous, nil
	}
	t := &tokens{
		settings: settings,
		options:  options,
		parser:   jwt.NewParser(jwt.WithValidMethods(settings.Algorithms), jwt.WithJSONNumber(), jwt.WithoutClaimsValidation()),
		checks: jwt.NewValidator(
			jwt.WithExpirationRequired(), jwt.WithIssuer(settings.Issuer), jwt.WithLeeway(clockSkew), jwt.WithTimeFunc(options.Now),
		),
		gates: newGates(flyball.New(flyball.Config{MaxKeys: 100_000, Now: options.Now}), options.stats),
		known: newRoster(cacheBytes),
		log:   sparselog.New(options.Logger),
	}
	t.signers.Store(signers)
	if settings.JWKSURL != nil && !options.Offline {
		t.jwks = &jwks{
			url: settings.JWKSURL.String(), now: options.Now, current: &t.signers,
			limiter: flyball.New(flyball.Config{Now: options.Now}),
			health: health{log: options.Logger, fails: "the JWKS cannot be read: its last keys, if any, stay in use",
				recovers: "the JWKS can be read again"},
		}
	}
	return t, nil
}

func staticKeys(settings config.JWT) (*keySet, error) {
	switch {
	case settings.Secret != "":
		return &keySet{keys: []signer{{key: []byte(settings.Secret)}}}, nil
	case settings.KeyFile == "":
		return &keySet{}, nil
	}
	data, err := os.ReadFile(settings.KeyFile)
	if err != nil {
		return nil, err
	}
	set, err := parseKeyFile(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", settings.KeyFile, err)
	}
	return set, nil
}

// isToken reports whether text has the shape of a JWT, whose first part is a JSON object in base64.
func isToken(text string) bool {
	return len(text) <= maxTokenBytes && strings.HasPrefix(text, "e") && strings.Count(text, ".") == 2
}

// find returns the answer in a valid token, or nil.
func (t *tokens) find(ctx context.Context, token, addrKey string) (*answer, Doubt) {
	key, now := digestOfText(token), t.options.Now()
	if t.jwks != nil {
		t.jwks.refreshIfDue(now)
	}
	a := t.known.byKey.get(key)
	if a == nil || a.signers != t.signers.Load() {
		var doubt Doubt
		a, doubt = t.learn(ctx, token, networkOf(addrKey))
		if a == nil {
			return nil, doubt
		}
		t.known.put(key, a)
	}
	if !now.Before(a.usableUntil) {
		return nil, Doubt{}
	}
	return a, Doubt{}
}

// named returns the answer in a subject's latest token, if that is still valid.
func (t *tokens) named(name digest) *answer {
	a := t.known.byName.get(name)
	if a == nil || a.signers != t.signers.Load() || !t.options.Now().Before(a.usableUntil) {
		return nil
	}
	return a
}

// learn verifies a token that is not cached, and reads the JWKS again if that lacks its key.
func (t *tokens) learn(ctx context.Context, token, network string) (*answer, Doubt) {
	suspect := !t.gates.peek(recentMiss, network).Allowed
	tried := t.signers.Load()
	a, err := t.verifyInTurn(ctx, token, suspect)
	if errors.Is(err, errUnknownKey) && t.jwks != nil {
		if !t.jwks.refresh(ctx, suspect) && t.signers.Load() == tried {
			return nil, Doubt{Cause: SignerUnknown, RetryAfter: jwksFetchEvery}
		}
		a, err = t.verifyInTurn(ctx, token, suspect)
	}
	switch {
	case errors.Is(err, errNoTurn):
		return nil, passing(Busy)
	case errors.Is(err, errUnknownKey), errors.Is(err, jwt.ErrTokenSignatureInvalid), errors.Is(err, errNoName):
		_, _ = t.gates.limiter.Allow(context.Background(), recentMiss.For(network)) // It cannot fail in memory.
	}
	if err != nil && !errors.Is(err, jwt.ErrTokenExpired) {
		t.log.Warn("a bearer token was not accepted, so its sender is anonymous", "token", Fingerprint(token), "reason", reasonOf(err))
	}
	return a, Doubt{}
}

func (t *tokens) verifyInTurn(ctx context.Context, token string, suspect bool) (*answer, error) {
	if suspect {
		ctx, cancel := context.WithTimeout(ctx, suspectWait)
		defer cancel()
		if t.gates.enter(ctx, suspects).Cause != Certain {
			return nil, errNoTurn
		}
		defer t.gates.leave(suspects, nothing)
	}
	return t.verify(token)
}

var (
	errUnknownKey = errors.New("no key has the token's kid and algorithm")
	errNoTurn     = errors.New("too many tokens wait to be checked")
	errAudience   = errors.New("its aud, or without one its client_id or azp, is not clients.jwt.audience")
	errNoName     = errors.New("the token's name or plan claim is missing or is not short, plain text")
)

// reasonOf leaves out the details of err, which can quote the token.
func reasonOf(err error) error {
	for _, reason := range []error{
		errUnknownKey, errNoName, jwt.ErrTokenInvalidIssuer, errAudience, jwt.ErrTokenNotValidYet,
		jwt.ErrTokenRequiredClaimMissing, jwt.ErrTokenInvalidClaims,
	} {
		if errors.Is(err, reason) {
			return reason
		}
	}
	if errors.Is(err, jwt.ErrTokenSignatureInvalid) {
		return errors.New("the signature is wrong, or its algorithm is not one of clients.jwt.algorithms")
	}
	return jwt.ErrTokenMalformed
}

// verify checks the claims first, so that a token that has expired or is meant for others costs no
// signature check or fetch.
func (t *tokens) verify(token string) (*answer, error) {
	claims := jwt.MapClaims{}
	a := &answer{claims: claims, size: len(token)}
	_, err := t.parser.ParseWithClaims(token, claims, func(parsed *jwt.Token) (any, error) {
		if err := t.checks.Validate(claims); err != nil {
			return nil, errors.Join(jwt.ErrTokenInvalidClaims, err)
		}
		if len(t.settings.Audience) > 0 && !isFor(claims, t.settings.Audience) {
			return nil, errAudience
		}
		a.signers = t.signers.Load()
		keys := a.signers.candidates(parsed)
		if len(keys.Keys) == 0 {
			return nil, errUnknownKey
		}
		return keys, nil
	})
	if err != nil {
		return nil, err
	}
	expiry, _ := claims.GetExpirationTime() // It has been checked.
	a.usableUntil, a.entry.Name = expiry.Time, textOf(claimIn(claims, t.settings.NameClaim))
	if t.settings.PlanClaim != "" {
		a.entry.Plan, a.roles = plansIn(claims, t.settings.PlanClaim)
	}
	if a.entry.Validate() != nil {
		return nil, errNoName
	}
	return a, nil
}
