package envoy

import (
	"context"
	"sync/atomic"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/internal/admin/traffic"
)

// Limits on a request.
const (
	MaxRequestSize = 1 << 20
	MaxDescriptors = flyball.MaxCharges
	MaxEntries     = 64 // in one descriptor
)

// A Service answers Envoy's requests. It is safe for concurrent use.
type Service struct {
	rls.UnimplementedRateLimitServiceServer
	limiter  *flyball.Limiter
	config   atomic.Pointer[Config]
	recorder *traffic.Recorder
}

// NewService returns a Service. Unless recorder is nil, it counts decisions under the names of Config.Counted.
func NewService(limiter *flyball.Limiter, config *Config, recorder *traffic.Recorder) *Service {
	s := &Service{limiter: limiter, recorder: recorder}
	s.config.Store(config)
	return s
}

// Use replaces the configuration. What was spent stays spent.
func (s *Service) Use(config *Config) { s.config.Store(config) }

// Config returns the configuration in use.
func (s *Service) Config() *Config { return s.config.Load() }

// ShouldRateLimit implements the gRPC service. Parts of its answer are shared, and must not be changed.
func (s *Service) ShouldRateLimit(ctx context.Context, request *rls.RateLimitRequest) (*rls.RateLimitResponse, error) {
	response, _, err := s.answer(ctx, request)
	return response, err
}

// answer also reports whether the request was refused because the store is away. Its errors are gRPC statuses.
func (s *Service) answer(ctx context.Context, request *rls.RateLimitRequest) (_ *rls.RateLimitResponse, unavailable bool, _ error) {
	c := callPool.Get().(*call)
	defer c.release()
	config := s.config.Load()
	if err := c.resolve(config, request); err != nil {
		return nil, false, status.Error(codes.InvalidArgument, err.Error())
	}
	c.gather()
	if err := c.decide(ctx, s.limiter); err != nil {
		if ctx.Err() != nil {
			return nil, false, status.FromContextError(ctx.Err()).Err()
		}
		return nil, false, status.Error(codes.Unavailable, err.Error())
	}
	if s.recorder != nil {
		c.record(s.recorder, config.options.Shadow)
	}
	return c.response(request, config.options), c.decision.Unavailable, nil
}
