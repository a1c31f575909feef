package server

import (
	"io"
	"net/http"
	"strings"

	"github.com/flyball/flyball/internal/door/checkapi"
	"github.com/flyball/flyball/internal/door/forwardauth"
	"github.com/flyball/flyball/internal/httpx"
	"github.com/flyball/flyball/internal/httpx/conns"
	"github.com/flyball/flyball/internal/rules/config"
	"github.com/flyball/flyball/internal/sparselog"
)

// tokenHeader carries the token in forward auth, where Authorization is the client's.
const tokenHeader = "X-Flyball-Token"

var (
	needsToken = httpx.Refusal{
		Status: http.StatusUnauthorized, Code: "unauthorized",
		Message: "Send the policy's api.token, as a bearer token or in " + tokenHeader + ".",
	}
	proxyNeedsToken = httpx.Refusal{
		Status: http.StatusUnauthorized, Code: "unauthorized",
		Message: "The proxy must send the policy's api.token in " + tokenHeader + ".",
	}
	fromBrowser = httpx.Refusal{
		Status: http.StatusForbidden, Code: "from_browser",
		Message: "Web pages may not call a listener that has no token.",
	}
)

func (s *Server) wireAPI(first *config.File) error {
	if first.API == nil {
		return nil
	}
	checks, mux := checkapi.New(s.engine, s.engine().Options().Now), http.NewServeMux()
	mux.Handle("POST /v1/check", s.guardAPI(checks.Check))
	mux.Handle("POST /v1/peek", s.guardAPI(checks.Peek))
	mux.Handle("POST /v1/settle", s.guardAPI(checks.Settle))
	mux.HandleFunc("GET /v1/openapi.json", checkapi.Describe)
	mux.HandleFunc("GET /healthcheck", s.tellHealth)
	if s.envoy != nil {
		mux.Handle("/json", s.guardAPI(s.envoy.ServeJSON))
	}
	log := sparselog.New(s.Log)
	return s.listenHTTP(first, "api", func(w *httpx.Writer, r *http.Request) {
		switch e := s.engine(); {
		case !strings.HasPrefix(r.URL.Path, forwardauth.Prefix):
			mux.ServeHTTP(w, r)
		case isOpen(e.File().API) || hasTokenHeader(r, e.File().API):
			s.noteForwardAuth(e.File())
			forwardauth.Serve(e, w, r)
		default:
			log.Warn("forward auth was refused, because the proxy did not send api.token in " + tokenHeader)
			conns.MarkRefused(r.Context())
			proxyNeedsToken.Write(w)
		}
	})
}

// tellHealth fails once a drain starts, so that balancers move on while calls are still answered.
func (s *Server) tellHealth(w http.ResponseWriter, _ *http.Request) {
	if !s.ready.Load() {
		http.Error(w, "shutting down", http.StatusServiceUnavailable)
		return
	}
	_, _ = io.WriteString(w, "OK")
}

// guardAPI asks for the token. Without one, it turns away browsers, which let any page post to loopback.
func (s *Server) guardAPI(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch api := s.engine().File().API; {
		case isOpen(api) && r.Header["Origin"] != nil:
			conns.MarkRefused(r.Context())
			fromBrowser.Write(w)
		case isOpen(api) || httpx.Bears(r, string(api.Token)) || hasTokenHeader(r, api):
			next(w, r)
		default:
			w.Header().Set("WWW-Authenticate", "Bearer")
			conns.MarkRefused(r.Context())
			needsToken.Write(w)
		}
	}
}

func isOpen(api *config.API) bool { return api.Token == "" || api.Token == config.NoToken }

func hasTokenHeader(r *http.Request, api *config.API) bool {
	return httpx.IsToken(r.Header.Get(tokenHeader), string(api.Token))
}
