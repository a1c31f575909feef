package policy_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/flyball/flyball/policy"
)

func Example() {
	var handler http.Handler = http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})

	p, err := policy.Open("testdata/flyball.yaml", policy.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer p.Close()
	handler = p.Middleware(handler)

	for range 2 {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/v1/users", nil))
		fmt.Println(w.Code)
	}
	// Output:
	// 200
	// 429
}

type user struct{ ID, Plan, Org string }

// signedIn stands for the application's own authentication.
func signedIn(*http.Request) (user, bool) { return user{"ann", "pro", "acme"}, true }

func ExampleOptions() {
	p, err := policy.Open("testdata/flyball.yaml", policy.Options{
		Client: func(r *http.Request) policy.Client {
			u, ok := signedIn(r)
			if !ok {
				return policy.Client{}
			}
			return policy.Client{Name: u.ID, Plan: u.Plan, Attrs: map[string]string{"org": u.Org}}
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer p.Close()

	w := httptest.NewRecorder()
	p.Middleware(http.NotFoundHandler()).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/v1/users", nil))
	fmt.Println(w.Header().Get("RateLimit-Remaining"))
	// Output: 999
}
