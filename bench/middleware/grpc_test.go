package middleware

import (
	"net"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/grpclimit"
)

// BenchmarkGRPC times whole unary calls from 32 callers, client included, with and without the interceptor.
func BenchmarkGRPC(b *testing.B) {
	limited := func(limit int64) []grpc.ServerOption {
		return grpclimit.By(flyball.New(flyball.Config{}), flyball.TokenBucket("calls", limit, period, 0), grpclimit.ClientIP())
	}
	b.Run("no_limiter", func(b *testing.B) { timeCalls(b, nil, codes.OK) })
	b.Run("admit", func(b *testing.B) { timeCalls(b, limited(ample), codes.OK) })
	b.Run("refuse", func(b *testing.B) { timeCalls(b, limited(1), codes.ResourceExhausted) })
}

func timeCalls(b *testing.B, options []grpc.ServerOption, want codes.Code) {
	server, listener := grpc.NewServer(options...), must(net.Listen("tcp", "127.0.0.1:0"))
	healthpb.RegisterHealthServer(server, health.NewServer())
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()
	conn := must(grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials())))
	defer conn.Close()
	client, request := healthpb.NewHealthClient(conn), new(healthpb.HealthCheckRequest)
	must(client.Check(b.Context(), request))
	b.ReportAllocs()
	drive(b, 32, func() func() {
		return func() {
			if _, err := client.Check(b.Context(), request); status.Code(err) != want {
				panic(status.Code(err))
			}
		}
	})
}
