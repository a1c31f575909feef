// Command connect limits a Connect service by address, in all three of its protocols.
package main

import (
	"context"
	"errors"
	"log"
	"net/http"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/httplimit"
)

func main() {
	server := &http.Server{Addr: "127.0.0.1:8080", Handler: newHandler(), ReadHeaderTimeout: 10 * time.Second}
	server.Protocols = new(http.Protocols)
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true) // for gRPC
	log.Fatal(server.ListenAndServe())
}

const procedure = "/example.Greeter/Hello"

func hello(_ context.Context, name *wrapperspb.StringValue) (*wrapperspb.StringValue, error) {
	return wrapperspb.String("hello " + name.GetValue()), nil
}

func newHandler() http.Handler {
	lim := flyball.New(flyball.Config{})
	calls := flyball.TokenBucket("calls", 100, time.Hour, 20)

	// The Connect protocol has an error format of its own, and reads a plain 429 as "unavailable".
	errorWriter := connect.NewErrorWriter()
	limited := httplimit.New(lim, httplimit.Options{
		Charges: httplimit.ClientIP().Charges(calls),
		OnRefused: func(w http.ResponseWriter, r *http.Request, _ flyball.Decision) {
			_ = errorWriter.Write(w, r, connect.NewError(connect.CodeResourceExhausted, errors.New("too many requests")))
		},
	})
	mux := http.NewServeMux()
	mux.Handle(procedure, limited(connect.NewUnaryHandlerSimple(procedure, hello)))
	return mux
}
