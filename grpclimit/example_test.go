package grpclimit_test

import (
	"context"
	"fmt"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/grpclimit"
)

func ExampleBy() {
	lim := flyball.New(flyball.Config{})
	calls := flyball.TokenBucket("calls", 1, time.Hour, 0)
	server := grpc.NewServer(grpclimit.By(lim, calls, grpclimit.ClientIP())...)

	healthpb.RegisterHealthServer(server, health.NewServer())
	listener, _ := net.Listen("tcp", "127.0.0.1:0")
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()
	conn, _ := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	defer conn.Close()
	for range 2 {
		_, err := healthpb.NewHealthClient(conn).Check(context.Background(), new(healthpb.HealthCheckRequest))
		fmt.Println(status.Code(err))
	}
	// Output:
	// OK
	// ResourceExhausted
}
