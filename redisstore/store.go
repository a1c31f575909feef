// Package redisstore shares the state of a flyball.Limiter across a fleet, in Redis 6.2 or later or in
// Valkey: one server, Sentinel, Cluster, or a sharded database behind one endpoint.
//
// Decisions are exact, on Redis's clock, and take one round trip, which concurrent callers share.
// Repeats of a refusal are judged in this process for 100 ms, and in a flood for up to a second. While Redis
// is away, each limit follows its failure mode, and only the first calls wait for the timeout.
// A limit with Spec.Prefetch decides its busy keys without a round trip.
package redisstore

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/redis/rueidis"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/internal/engine/core"
	"github.com/flyball/flyball/redisstore/internal/dial"
	"github.com/flyball/flyball/redisstore/internal/pipeline"
)

// Options configures a Store. The zero value of each field is its default.
type Options struct {
	// Username and Password are taken as they are, with no percent-encoding. Each takes the place of
	// the one in the URL. They are for Open: a client of the caller's has its own.
	Username, Password string

	// Prefix starts the name of every key. Stores share their limits if they have the same one.
	// The default is "flyball:".
	Prefix string

	// Timeout is how long Redis may take to answer before it counts as away. The default is 100 ms.
	Timeout time.Duration

	// OnFailure is what limits without a mode of their own do while Redis is away. The default is flyball.FailLocal.
	OnFailure flyball.FailureMode

	// Instances is how many processes divide each limit under flyball.FailLocal. By default they count each other.
	Instances int

	// MaxKeys bounds the keys that are decided here while Redis is away, and the entries
	// of the journal that tells Redis of them afterwards. The default is 1,000,000.
	MaxKeys int

	// JournalDir is where Close saves what Redis has yet to learn of bans and of limits of over a minute. A store
	// for the same Redis and prefix takes that over when it opens, or when Redis is back. By default nothing is saved.
	JournalDir string

	// Logger is told when Redis goes away and when it comes back. The default is slog.Default().
	Logger *slog.Logger
}

// A Store is a flyball.Store in Redis. Give it to flyball.New.
type Store struct {
	seal
	backend *backend
}

type seal = core.Seal

// Stats reports the store's condition, with no I/O.
func (s *Store) Stats() flyball.Stats { return flyball.Stats(s.backend.Stats()) }

// Close writes the journal back, returns what was prefetched, leaves the fleet, and disconnects unless the client is
// the caller's. It waits for Redis a second at most, or five if it has any of those to write. Later calls are
// answered as in an outage.
func (s *Store) Close() error {
	s.backend.close()
	return nil
}

var _ flyball.Store = (*Store)(nil)

// Open returns a store in the Redis at url:
//
//	redis://[USER:PASSWORD@]HOST[:PORT][/DATABASE]     one server, or any node of a cluster
//	redis://SENTINEL:26379?master_set=NAME&addr=OTHER:26379
//	rediss://HOST?ca_file=PATH                         TLS
//
// If Redis is out of reach, the store starts degraded and connects when it can. A server that
// answers but can never work is an error: one that turns us away, a replica, or a TLS port under redis://.
// No error or log holds the password.
func Open(url string, options Options) (*Store, error) {
	clientOption, urlErr := dial.ParseURL(url)
	if err := errors.Join(urlErr, options.validate()); err != nil {
		return nil, fmt.Errorf("redis: %w", err)
	}
	dial.SetCredentials(&clientOption, url, options.Username, options.Password)
	s := newBackend(options)
	s.journalStem = journalStem(s.options.Prefix, clientOption)
	s.dialWith(clientOption)
	s.checkScheme = func() error { return dial.CheckScheme(clientOption, min(s.Patience(), time.Second)) }
	return s.start()
}

// New is Open for a client that the caller made, and closes after the store.
// Leave its ConnLifetime unset: rueidis sends a call again when that ends, which may charge it twice.
func New(client rueidis.Client, options Options) (*Store, error) {
	if client == nil {
		return nil, errors.New("redis: the client is nil")
	}
	if options.Username != "" || options.Password != "" {
		return nil, errors.New("redis: set Username and Password on the client, not in the options")
	}
	if err := options.validate(); err != nil {
		return nil, fmt.Errorf("redis: %w", err)
	}
	s := newBackend(options)
	s.journalStem = journalStem(s.options.Prefix, rueidis.ClientOption{})
	s.connection.Store(pipeline.Connect(s.Config, client))
	return s.start()
}

func (o Options) validate() error {
	modes := []flyball.FailureMode{"", flyball.FailLocal, flyball.FailAllow, flyball.FailDeny}
	switch {
	case strings.ContainsAny(o.Prefix, "{}"):
		return fmt.Errorf("the prefix %q has a brace, which would choose the cluster slot", o.Prefix)
	case o.Timeout != 0 && (o.Timeout < time.Millisecond || o.Timeout > time.Hour):
		return fmt.Errorf("the timeout %v is not between 1ms and 1h", o.Timeout)
	case o.Instances < 0:
		return fmt.Errorf("the number of instances, %d, is negative", o.Instances)
	case !slices.Contains(modes, o.OnFailure):
		return fmt.Errorf("unknown failure mode %q: use local, allow or deny", o.OnFailure)
	}
	return nil
}
