// Command service is an HTTP service that limits each address, with nothing but the standard library and flyball.
package main

import (
	"flag"
	"fmt"
	"log"
	"net/http"
	"time"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/httplimit"
)

func main() {
	listen := flag.String("listen", "127.0.0.1:8080", "the address to listen on")
	flag.Parse()

	lim := flyball.New(flyball.Config{})
	server := &http.Server{Addr: *listen, Handler: newHandler(lim), ReadHeaderTimeout: 10 * time.Second}
	log.Fatal(server.ListenAndServe())
}

func newHandler(lim *flyball.Limiter) http.Handler {
	routes := http.NewServeMux()
	routes.HandleFunc("GET /hello", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintln(w, "hello")
	})

	// Each address may make 3 requests at once, and regains 2 a minute.
	calls := flyball.TokenBucket("calls", 2, time.Minute, 3)
	return httplimit.By(lim, calls, httplimit.ClientIP())(routes)
}
