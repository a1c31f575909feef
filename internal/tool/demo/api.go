package demo

import (
	"cmp"
	"encoding/json"
	"net/http"

	"github.com/flyball/flyball/internal/door"
)

const password = "open-sesame"

// sampleAPI knows nothing of limits, and learns who calls from the gateway's headers.
func sampleAPI() http.Handler {
	reply := func(w http.ResponseWriter, status int, body map[string]string) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		_ = json.NewEncoder(w).Encode(body)
	}
	routes := http.NewServeMux()
	routes.HandleFunc("/v1/", func(w http.ResponseWriter, r *http.Request) {
		reply(w, http.StatusOK, map[string]string{
			"hello": cmp.Or(r.Header.Get(door.ClientHeader), "stranger"), "plan": r.Header.Get(door.PlanHeader),
		})
	})
	routes.HandleFunc("POST /login", func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("password") != password {
			reply(w, http.StatusUnauthorized, map[string]string{"error": "wrong password"})
			return
		}
		reply(w, http.StatusOK, map[string]string{"login": "ok"})
	})
	routes.Handle("GET /{$}", http.RedirectHandler("/v1/hello", http.StatusFound))
	return routes
}
