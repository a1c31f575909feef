package gateway

import (
	"net/http"
	"net/http/httptest"
	"net/netip"
	"testing"

	"github.com/flyball/flyball/internal/httpx/clientaddr"
)

func TestACallerCannotChooseThePublicOrigin(t *testing.T) {
	caller := &Caller{Proxies: clientaddr.New([]netip.Prefix{netip.MustParsePrefix("192.0.2.0/24")}, "")}
	for proto, want := range map[string]string{
		"HTTPS, http": "https://api.example", "http": "http://api.example", "": "http://api.example",
		"javascript": "http://api.example", "https://other.example/#": "http://api.example",
	} {
		in := httptest.NewRequest(http.MethodGet, "http://api.example/", nil)
		in.Header.Set("X-Forwarded-Host", "other.example")
		in.Header.Set("X-Forwarded-Proto", proto)
		if got := publicOrigin(in, caller); got.String() != want {
			t.Errorf("%q: got %s, want %s", proto, &got, want)
		}
	}
}
