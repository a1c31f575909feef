// Package grpclimit limits a gRPC server with interceptors.
//
// Every limited call gets ratelimit-limit, -remaining and -reset in its header metadata or, if a unary handler
// fails, in its trailer. A refused call ends with RESOURCE_EXHAUSTED, the details RetryInfo and QuotaFailure, and that
// metadata and retry-after in its trailer. A stream is charged once, when it opens. A concurrency slot is held until
// the handler returns or panics.
package grpclimit

import (
	"context"
	"errors"
	"net/http"
	"strings"

	statuspb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/httplimit"
	"github.com/flyball/flyball/internal/httpx"
)

// Options configure the interceptors. Only Charges is required.
type Options struct {
	// Charges returns what a call must pay, all or nothing; with none it passes freely. The method reads
	// like "/package.Service/Method". The slice is not changed or kept. [Key.Charges] makes such a function.
	Charges func(ctx context.Context, method string) []flyball.Charge

	// Skip lets a call pass with no charge and no metadata.
	Skip func(ctx context.Context, method string) bool

	// Headers selects the rate limit metadata.
	Headers httplimit.Dialects

	// OnRefused returns the error of a refused call, in place of the default.
	OnRefused func(context.Context, flyball.Decision) error
}

// By returns the server options that charge each call, unary or streaming, 1 under limit, to its key.
func By(lim *flyball.Limiter, limit flyball.Limit, key Key) []grpc.ServerOption {
	options := Options{Charges: key.Charges(limit)}
	return []grpc.ServerOption{grpc.ChainUnaryInterceptor(Unary(lim, options)), grpc.ChainStreamInterceptor(Stream(lim, options))}
}

// Unary returns an interceptor for unary calls.
func Unary(lim *flyball.Limiter, options Options) grpc.UnaryServerInterceptor {
	options.mustBeValid(lim)
	return func(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
		d, limits, err := options.admit(ctx, lim, info.FullMethod)
		if err != nil {
			return nil, err
		}
		defer func() { _ = lim.Release(ctx, d) }() // A slot that the store fails to take back expires.
		reply, err := handler(withDecision(ctx, d), request)
		if err != nil || grpc.SetHeader(ctx, limits) != nil { // A header would stop the client from retrying the error.
			_ = grpc.SetTrailer(ctx, limits)
		}
		return reply, err
	}
}

// Stream returns an interceptor for streaming calls.
func Stream(lim *flyball.Limiter, options Options) grpc.StreamServerInterceptor {
	options.mustBeValid(lim)
	return func(server any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
		ctx := stream.Context()
		d, limits, err := options.admit(ctx, lim, info.FullMethod)
		if err != nil {
			return err
		}
		defer func() { _ = lim.Release(ctx, d) }()
		_ = stream.SetHeader(limits)
		return handler(server, admittedStream{stream, withDecision(ctx, d)})
	}
}

type decisionKey struct{}

// Decision returns the decision that admitted the call of ctx, so that its handler can pass it to [flyball.Limiter.Settle].
// Behind several of this package's interceptors, it is the innermost one's. It reports false if there is none.
func Decision(ctx context.Context) (flyball.Decision, bool) {
	d, ok := ctx.Value(decisionKey{}).(flyball.Decision)
	return d, ok
}

func withDecision(ctx context.Context, d flyball.Decision) context.Context {
	if !d.Allowed { // The call was skipped.
		return ctx
	}
	return context.WithValue(ctx, decisionKey{}, d)
}

type admittedStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (s admittedStream) Context() context.Context { return s.ctx }

func (o *Options) mustBeValid(lim *flyball.Limiter) {
	if lim == nil || o.Charges == nil {
		panic("grpclimit: the Limiter or Options.Charges is nil")
	}
}

// admit returns the rate limit metadata of an admitted call. A failure to set metadata means that the call has ended.
func (o *Options) admit(ctx context.Context, lim *flyball.Limiter, method string) (flyball.Decision, metadata.MD, error) {
	if o.Skip != nil && o.Skip(ctx, method) {
		return flyball.Decision{}, nil, nil
	}
	charges, headers := o.Charges(ctx, method), httpx.Dialects(o.Headers)
	results := headers.Results(charges)
	d, err := httpx.Admit(ctx, nil, lim, charges, results)
	var refusal httpx.Refusal
	switch {
	case err != nil && errors.Is(err, ctx.Err()):
		return d, nil, status.FromContextError(err).Err()
	case err != nil:
		refusal = httpx.FailedAndLogged(err)
	case d.Allowed:
		return d, headers.Metadata(&d, charges, results), nil
	default:
		refusal = httpx.Refused(&d)
	}
	// gRPC clients retry only a call that got no header, so a refusal says everything in its trailer.
	trailer, retry := metadata.MD(headers.Metadata(&d, charges, results)), http.Header{}
	refusal.SetGRPCRetry(retry)
	for name, values := range retry {
		trailer[strings.ToLower(name)] = values
	}
	_ = grpc.SetTrailer(ctx, trailer)
	if err == nil && o.OnRefused != nil {
		if err = o.OnRefused(ctx, d); err != nil {
			return d, nil, err
		}
	}
	return d, nil, errorOf(refusal)
}

// errorOf decodes what the gateway would send, so that the two cannot differ.
func errorOf(refusal httpx.Refusal) error {
	var decoded statuspb.Status
	if err := proto.Unmarshal(refusal.GRPCStatus(), &decoded); err != nil {
		return err
	}
	return status.ErrorProto(&decoded)
}
