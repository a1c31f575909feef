// Command chi limits a chi router by address, and its login route more strictly.
package main

import (
	"log"
	"net/http"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/httplimit"
)

func main() {
	server := &http.Server{Addr: "127.0.0.1:8080", Handler: newHandler(), ReadHeaderTimeout: 10 * time.Second}
	log.Fatal(server.ListenAndServe())
}

func newHandler() http.Handler {
	lim := flyball.New(flyball.Config{})
	calls := flyball.TokenBucket("calls", 100, time.Hour, 20)
	logins := flyball.SlidingLog("logins", 5, time.Hour)
	hello := func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("hello")) }

	router := chi.NewRouter()
	router.Use(httplimit.By(lim, calls, httplimit.ClientIP()))
	router.With(httplimit.By(lim, logins, httplimit.ClientIP())).Post("/login", hello)
	router.Get("/hello", hello)
	return router
}
