package main

import (
	"errors"
	"net/http/httptest"
	"testing"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

func TestLimits(t *testing.T) {
	for name, protocol := range map[string]connect.ClientOption{"connect": connect.WithProtoJSON(), "grpc": connect.WithGRPC(), "grpc-web": connect.WithGRPCWeb()} {
		t.Run(name, func(t *testing.T) {
			server := httptest.NewUnstartedServer(newHandler())
			server.EnableHTTP2 = true
			server.StartTLS()
			defer server.Close()
			client := connect.NewClient[wrapperspb.StringValue, wrapperspb.StringValue](server.Client(), server.URL+procedure, protocol)
			for i := range 20 {
				response, err := client.CallUnary(t.Context(), connect.NewRequest(wrapperspb.String("you")))
				if err != nil || response.Msg.GetValue() != "hello you" || response.Header().Get("RateLimit-Limit") != "20" {
					t.Fatalf("call %d: %v, %v", i+1, response, err)
				}
			}
			_, err := client.CallUnary(t.Context(), connect.NewRequest(wrapperspb.String("you")))
			refusal, ok := errors.AsType[*connect.Error](err)
			if !ok || refusal.Code() != connect.CodeResourceExhausted || refusal.Meta().Get("Retry-After") == "" {
				t.Errorf("past the limit: %v", err)
			}
		})
	}
}
