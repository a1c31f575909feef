package server

import (
	"context"
	"fmt"
	"strings"

	"github.com/flyball/flyball/internal/rules/config"
	"github.com/flyball/flyball/internal/rules/live"
)

// A part readies itself for a policy, and changes nothing until its commit is called. So a reload
// applies whole or not at all. The policy has the same listeners as the first one.
type part func(*config.File) (commit func(), err error)

// follow puts p under the first policy, and under each later one.
func (s *Server) follow(first *config.File, p part) error {
	commit, err := p(first)
	if err == nil {
		commit()
		s.parts = append(s.parts, p)
	}
	return err
}

// followChanges reloads for each signal and each change of a file, until ctx ends.
func (s *Server) followChanges(ctx context.Context) error {
	reloader := live.Reloader{Policy: s.policy, Load: s.Load, Apply: s.apply, Paths: s.watchedPaths, Done: s.announce}
	reloader.Run(ctx, s.opened, s.Reload)
	return nil
}

func (s *Server) watchedPaths(file *config.File) []string {
	if sameListeners(s.engine().File(), file) != nil {
		return nil
	}
	paths := file.Files()
	for _, more := range s.watched {
		paths = append(paths, more(file)...)
	}
	return paths
}

func (s *Server) announce(result error) {
	for _, tell := range s.reloaded {
		tell(result)
	}
}

func (s *Server) apply(file *config.File) error {
	if err := sameListeners(s.engine().File(), file); err != nil {
		return err
	}
	var commits []func()
	for _, prepare := range s.parts {
		commit, err := prepare(file)
		if err != nil {
			return err
		}
		commits = append(commits, commit)
	}
	earlier := s.engine()
	if err := s.policy.Apply(file); err != nil {
		return err
	}
	for _, commit := range commits {
		commit()
	}
	s.hashPolicy()
	s.noteFreshStarts(s.engine().FreshStarts(earlier))
	s.warn(file)
	if settings := needRestart(s.first, file); settings != nil {
		s.Log.Warn("some settings change only at a restart", "settings", strings.Join(settings, ", "))
	}
	return nil
}

// sameListeners refuses a whole policy whose listeners differ, because its tokens and layers were checked against those.
func sameListeners(old, file *config.File) error {
	for _, name := range listenerNames {
		was, now := endpointOf(old, name), endpointOf(file, name)
		if was.addr != now.addr || (was.tls == nil) != (now.tls == nil) {
			return fmt.Errorf("%s: adding, removing or moving a listener, or switching its TLS on or off, needs a restart", name)
		}
	}
	return nil
}
