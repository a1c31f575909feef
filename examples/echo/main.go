// Command echo limits an echo server by address.
package main

import (
	"log"
	"net/http"
	"time"

	"github.com/labstack/echo/v4"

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

	e := echo.New()
	e.Use(echo.WrapMiddleware(httplimit.By(lim, calls, httplimit.ClientIP())))
	e.GET("/hello", func(c echo.Context) error { return c.String(http.StatusOK, "hello") })
	return e
}
