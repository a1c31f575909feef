package gateway

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/flyball/flyball/bench/internal/load"
	"github.com/flyball/flyball/internal/testenv"
)

// An upstream is an nginx that speaks HTTP/1.1.
type upstream struct {
	scheme, addr string
	ca           string // It is the file of its certificate, for https.
}

func (u upstream) url() string { return u.scheme + "://" + u.addr }

// fastProxyPath answers with the header that Traefik's fast proxy adds.
const fastProxyPath = "/fast-proxy"

func startUpstream(t testing.TB, cell cell) upstream {
	u, dir := upstream{scheme: "http", addr: testenv.FreeAddr(t)}, t.TempDir()
	listen := u.addr
	if cell.secure {
		key := filepath.Join(dir, "key.pem")
		u.scheme, u.ca = "https", filepath.Join(dir, "cert.pem")
		testenv.WriteCertificate(t, u.ca, key)
		listen += fmt.Sprintf(" ssl; ssl_protocols TLSv1.3; ssl_certificate %s; ssl_certificate_key %s", u.ca, key)
	}
	answer := `return 200 '{"ok":true}';`
	if cell.bodySize > 16<<10 { // Unless it reads the body first, a gateway is right to stop sending it.
		answer = "client_body_buffer_size 2m; proxy_pass_request_body off; proxy_set_header Content-Length ''; " +
			"proxy_http_version 1.1; proxy_set_header Connection ''; proxy_pass http://answers;"
	}
	answers := load.Upstream(t)
	load.Nginx(t, "1", fmt.Sprintf(`upstream answers { server %s; keepalive 128; keepalive_requests 1000000000; }
		server { listen %s; location / { %s } location = %s { return 200 $http_x_traefik_fast_proxy; } }`,
		answers, listen, answer, fastProxyPath), "")
	testenv.WaitForListener(t, u.addr)
	return u
}
