package config

import (
	"net/url"
	"time"

	"github.com/flyball/flyball/internal/route"
)

// Gateway is the reverse proxy.
type Gateway struct {
	Listen    string     `yaml:"listen" required:"true" doc:"The address to listen on, such as :8080."`
	Upstream  *url.URL   `yaml:"upstream" doc:"Where requests go that match none of upstreams."`
	Upstreams []Upstream `yaml:"upstreams" doc:"Other upstreams, by route. The first that matches wins."`
	TLS       *TLS       `yaml:"tls" doc:"Serve HTTPS."`
	Timeouts  Timeouts   `yaml:"timeouts" doc:"How long the gateway waits."`
	Shed      bool       `yaml:"shed" doc:"Find the upstream's capacity, and answer the excess with 503."`
}

// An Upstream serves some routes.
type Upstream struct {
	Match []route.Pattern `yaml:"match" required:"true" doc:"Routes such as /v2/ or api.example/."`
	URL   *url.URL        `yaml:"url" required:"true" doc:"Where they go."`
}

// Timeouts bound the gateway's waits. Zero means the default.
type Timeouts struct {
	Connect  time.Duration `yaml:"connect" doc:"For a connection to the upstream."`
	Response time.Duration `yaml:"response" doc:"For the upstream's response headers."`
	Idle     time.Duration `yaml:"idle" doc:"For a client's next request."`
}

func (g *Gateway) validate(p place) {
	checkListen(p.at("listen"), &g.Listen)
	g.TLS.validate(p.at("tls"))
	if g.Upstream == nil && len(g.Upstreams) == 0 {
		p.at("upstream").errorf("is missing: give the URL of your API, such as http://127.0.0.1:9000")
	}
	checkHTTPURL(p.at("upstream"), g.Upstream)
	for i, upstream := range g.Upstreams {
		checkHTTPURL(p.at("upstreams").index(i).at("url"), upstream.URL)
	}
}
