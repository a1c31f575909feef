package server

import (
	"net/http"
	"sync/atomic"

	"github.com/flyball/flyball/internal/answer"
	"github.com/flyball/flyball/internal/config"
	"github.com/flyball/flyball/internal/gateway"
	"github.com/flyball/flyball/internal/rules"
)

func (s *Server) wireGateway(first *config.File) error {
	if first.Gateway == nil {
		return nil
	}
	var current atomic.Pointer[upstreams]
	current.Store(new(upstreams))
	err := s.follow(first, func(file *config.File) (func(), error) {
		next, err := newUpstreams(file, current.Load(), s.Log)
		return func() {
			current.Swap(next).retire(next)
			timeouts := timeoutsOf(file)
			if timeouts.Upstream = s.timeouts.Upstream; timeouts != s.timeouts {
				s.Log.Warn("timeouts other than upstream change only at a restart")
			}
		}, err
	})
	if err != nil {
		return err
	}
	forward := func(w http.ResponseWriter, r *http.Request, o *rules.Outcome) { current.Load().serve(w, r, o) }
	return s.listenHTTP(first, "gateway", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !gateway.RefuseUnforwardable(w, r) {
			s.engine().Serve(w, r, rules.Gateway, forward)
		}
	}))
}

func timeoutsOf(file *config.File) (timeouts gateway.Timeouts) {
	if file.Gateway != nil {
		timeouts = gateway.Timeouts{Upstream: file.Gateway.Timeouts.Response, Idle: file.Gateway.Timeouts.Idle}
	}
	return timeouts.WithDefaults()
}

var noUpstream = answer.Refusal{Status: http.StatusNotFound, Code: "not_found", Message: "No upstream serves this route."}

func (all *upstreams) serve(w http.ResponseWriter, r *http.Request, o *rules.Outcome) {
	u := all.choose(r)
	if u == nil {
		o.Unserved()
		answerInstead(w, r, o, noUpstream)
		return
	}
	u.forward(w, r, o)
}

func (u *upstream) forward(w http.ResponseWriter, r *http.Request, o *rules.Outcome) {
	failure := u.proxy.Forward(w, r, gateway.Caller{Addr: o.Addr, Proxies: o.Engine().Addresses(), Identify: o.TellUpstream})
	if failure == nil {
		return
	}
	if !failure.Unsent { // nobody knows what the upstream would have answered
		o.KeepGuess()
	}
	answerInstead(w, r, o, failure.Refusal)
}

func answerInstead(w http.ResponseWriter, r *http.Request, o *rules.Outcome, refusal answer.Refusal) {
	o.Engine().AllowOrigin(w.Header(), r)
	refusal.Reply(w, r)
}
