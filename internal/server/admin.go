package server

import (
	"github.com/flyball/flyball"
	"github.com/flyball/flyball/internal/door/admin"
	"github.com/flyball/flyball/internal/door/gateway/shed"
	"github.com/flyball/flyball/internal/httpx/listen"
	"github.com/flyball/flyball/internal/rules/config"
)

func (s *Server) wireAdmin(first *config.File) error {
	if first.Admin == nil {
		return nil
	}
	handler := admin.New(admin.Options{
		Shedding: s.shedding,
		Recorder: s.recorder, Store: s.policy.Limiter().Store(), StoreWords: storeWords(first.Store),
		Log: s.Log, Version: s.Version, Ready: s.ready.Load, Metrics: s.metrics,
		PolicyHash: s.policyHash, Warnings: s.warnings,
	}, s.adminPolicy())
	s.reloaded = append(s.reloaded, func(err error) {
		if err != nil {
			handler.ReloadFailed(err)
		} else {
			handler.Reloaded(s.adminPolicy())
		}
	})
	s.background = append(s.background, s.recorder.Run)
	return s.listenHTTP(first, "admin", listen.Plain(handler))
}

func (s *Server) shedding() map[string]shed.Stats {
	if s.gateway == nil {
		return nil
	}
	return s.gateway.Shedding()
}

// adminPolicy describes the policy in force, and starts counting its rules.
func (s *Server) adminPolicy() admin.Policy {
	engine := s.engine()
	file, counted := engine.File(), admin.Counted(engine)
	inForce := *file
	inForce.Store = s.first.Store // It changes only at a restart.
	policy := admin.Policy{Engine: engine, Token: string(file.Admin.Token), Hosts: file.Admin.Hosts, Settings: inForce.Describe()}
	policy.ReadToken = string(file.Admin.ReadToken)
	for _, rule := range file.Rules {
		policy.Rules = append(policy.Rules, admin.RuleWords{Name: rule.Name, Words: rule.Describe(), Shadow: rule.Shadow})
	}
	if s.envoy != nil {
		counted = append(counted, s.envoy.Config().Counted()...)
		policy.Descriptors = map[string]flyball.Limit{}
		for _, rule := range s.envoy.Config().Rules() {
			policy.Rules = append(policy.Rules, admin.RuleWords{
				Name: rule.Name, Words: rule.String(), Shadow: rule.Shadow || file.Envoy.Shadow,
			})
			if limit, limited := rule.Limit(); limited {
				policy.Descriptors[rule.Name] = limit
			}
		}
	}
	s.recorder.SetRules(counted)
	return policy
}

func storeWords(store config.Store) string {
	switch {
	case store.Redis != "":
		return "Redis"
	case store.Memory:
		return "Memory only"
	}
	return "Memory and the state file"
}
