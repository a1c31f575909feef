package clients

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"time"

	"github.com/flyball/flyball/internal/config"
)

// Options adjust Open. The zero value is ready to use.
type Options struct {
	Previous *Directory       // of the policy being replaced: what has not changed is kept, caches too
	Offline  bool             // never ask the lookup or JWKS URL: their clients are anonymous
	Logger   *slog.Logger     // nil means slog.Default()
	Now      func() time.Time // nil means time.Now
}

// A Directory knows the clients of one policy. It is safe for concurrent use, and needs no closing.
type Directory struct{}

// Open reads the files that a validated policy's clients come from. It contacts no URL.
func Open(policy *config.File, _ Options) (*Directory, error) {
	if policy.Clients.Any() {
		return nil, errors.New("client sources are not supported yet")
	}
	return &Directory{}, nil
}

// Identify returns the sender of a request with these headers, or Anonymous. addrKey is the key of its
// address. It waits only when it has to ask the lookup or JWKS URL.
func (d *Directory) Identify(context.Context, http.Header, string) Client { return Anonymous }

// ByName finds a client in the file, or one whose key or token is cached.
func (d *Directory) ByName(string) (Client, bool) { return Anonymous, false }

// ByKey finds the owner of an API key or token for an operator, whose misses are not limited.
func (d *Directory) ByKey(context.Context, string) (Client, bool) { return Anonymous, false }
