// Package forwardauth answers a proxy that asks whether to let its client's request through.
// It believes what the caller says of that request, so the listener must know the caller to be the proxy.
package forwardauth

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/flyball/flyball/internal/door"
	"github.com/flyball/flyball/internal/httpx"
	"github.com/flyball/flyball/internal/rules"
)

// Prefix starts the path of each proxy's endpoint.
const Prefix = "/v1/auth/"

// Envoy appends the client's path to its endpoint.
const envoyEndpoint = Prefix + "envoy"

// traefikPatience is within the fixed 30 seconds after which Traefik answers 500. No queue may hold a request for longer.
const traefikPatience = 28 * time.Second

// nginx passes on only a 401 or 403 and drops the body, so its refusals travel in these headers.
const (
	statusHeader = "X-Flyball-Status"
	bodyHeader   = "X-Flyball-Body"
)

var unknownProxy = httpx.Refusal{
	Status: http.StatusNotFound, Code: "not_found", Message: "The endpoints under " + Prefix + " are nginx, traefik, caddy and envoy.",
}

// Serve answers a request under Prefix. No ServeMux may stand before it: that would redirect Envoy's unclean paths.
func Serve(e *rules.Engine, w http.ResponseWriter, r *http.Request) {
	proxy, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, Prefix), "/")
	ctx, refuse := r.Context(), httpx.Refusal.Write
	switch proxy {
	case "nginx":
		refuse = refuseInHeaders
	case "envoy":
		refuse = refuseBelow500
	case "traefik":
		var stop context.CancelFunc
		ctx, stop = context.WithTimeout(ctx, traefikPatience)
		defer stop()
	case "caddy":
	default:
		unknownProxy.Write(w)
		return
	}
	original, err := originalOf(r, proxy)
	if err != nil {
		refuse(httpx.Refusal{Status: http.StatusBadRequest, Code: "bad_request", Message: err.Error()}, w)
		return
	}
	request := door.RequestOf(e, original, rules.ForwardAuth)
	ticket := e.Begin(ctx, &request)
	defer ticket.End(rules.Ending{Status: ticket.Refusal.Status})
	door.SetHeaders(w.Header(), ticket)
	if ticket.Admitted() {
		door.TellUpstream(w.Header(), ticket)
		return
	}
	door.AllowOrigin(w.Header(), original, e)
	refuse(door.Shaped(ticket.Refusal, original, ticket), w)
}

// originalOf returns the client's request as the proxy got it. Its peer is the last entry
// of X-Forwarded-For, which the proxy wrote; trusted_proxies decides about those before it.
func originalOf(r *http.Request, proxy string) (*http.Request, error) {
	var missing error
	forwarded := func(name string) string {
		values := r.Header[name]
		if len(values) == 0 {
			missing = fmt.Errorf("the proxy did not send %s", name)
			return ""
		}
		return values[len(values)-1]
	}
	original, hops := *r, forwarded("X-Forwarded-For")
	original.RemoteAddr = strings.TrimSpace(hops[strings.LastIndexByte(hops, ',')+1:])
	target := strings.TrimPrefix(r.RequestURI, envoyEndpoint)
	if proxy != "envoy" {
		original.Method, original.Host = forwarded("X-Forwarded-Method"), r.Header.Get("X-Forwarded-Host")
		target = forwarded("X-Forwarded-Uri")
	}
	if missing != nil {
		return nil, missing
	}
	var err error
	if original.URL, err = url.ParseRequestURI(target); err != nil {
		return nil, errors.New("the request's path is not valid") // err would quote the query, which may hold a key.
	}
	return &original, nil
}

// refuseBelow500 is for Envoy, which takes any 5xx for a failure of ours, and under failure_mode_allow
// lets the request through.
func refuseBelow500(refusal httpx.Refusal, w http.ResponseWriter) {
	if refusal.Status >= http.StatusInternalServerError {
		refusal.Status = http.StatusTooManyRequests
	}
	refusal.Write(w)
}

func refuseInHeaders(refusal httpx.Refusal, w http.ResponseWriter) {
	body := bytes.TrimSpace(refusal.Body())
	h := w.Header()
	refusal.SetRetryAfter(h)
	h[statusHeader], h[bodyHeader] = []string{strconv.Itoa(refusal.Status)}, []string{string(body)}
	w.WriteHeader(http.StatusForbidden) // It has no body, or nginx would close the connection.
}
