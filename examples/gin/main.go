// Command gin limits a gin engine by address.
package main

import (
	"log"
	"net/http"
	"time"

	"github.com/gin-gonic/gin"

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

	engine := gin.New()
	engine.Use(adapt(httplimit.By(lim, calls, httplimit.ClientIP())))
	engine.GET("/hello", func(c *gin.Context) { c.String(http.StatusOK, "hello") })
	return engine
}

// adapt runs the rest of gin's chain inside middleware, or not at all.
func adapt(middleware func(http.Handler) http.Handler) gin.HandlerFunc {
	return func(c *gin.Context) {
		middleware(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { c.Next() })).ServeHTTP(c.Writer, c.Request)
		c.Abort()
	}
}
