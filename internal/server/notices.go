package server

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/flyball/flyball/internal/rules"
	"github.com/flyball/flyball/internal/rules/config"
)

const (
	// noticeLife is how long something that happened stays among the warnings.
	noticeLife = 24 * time.Hour

	maxNotices = 10
)

// notices are the latest warnings about past events. Other warnings describe the present state.
type notices struct {
	mu   sync.Mutex
	kept []notice
}

type notice struct {
	sentence string
	at       time.Time
}

func (n *notices) add(sentence string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.kept = append(n.kept[max(0, len(n.kept)+1-maxNotices):], notice{sentence, time.Now()})
}

func (n *notices) recent() (sentences []string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, kept := range slices.Backward(n.kept) {
		if time.Since(kept.at) < noticeLife {
			sentences = append(sentences, kept.sentence)
		}
	}
	return sentences
}

func (s *Server) noteFreshStarts(starts []rules.FreshStart) {
	if starts == nil {
		return
	}
	var changes []string
	for _, start := range starts {
		changes = append(changes, fmt.Sprintf("the %s of the rule %q", start.Changed, start.Rule))
	}
	s.notices.add(fmt.Sprintf("A reload on %s changed %s. What clients had spent there no longer counts, so they started anew.",
		time.Now().UTC().Format("2 January at 15:04 MST"), firstFew(changes)))
}

// noteForwardAuth is told of each request from a proxy. Only then is it known that the rules which it skips matter.
func (s *Server) noteForwardAuth(file *config.File) {
	if s.askedByProxy.Load() == file || s.askedByProxy.Swap(file) == file {
		return
	}
	if skipped := skippedByForwardAuth(file); skipped != "" {
		s.Log.Warn("forward auth is in use, and skips the rules that need the body or the response", "rules", skipped)
	}
}

func skippedByForwardAuth(file *config.File) string {
	var names []string
	for i := range file.Rules {
		if rule := &file.Rules[i]; rule.At == config.Edge && rule.BeyondForwardAuth() != nil {
			names = append(names, rule.Name)
		}
	}
	return firstFew(names)
}

func firstFew(items []string) string {
	const few = 5
	if len(items) > few {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:few], ", "), len(items)-few)
	}
	return strings.Join(items, ", ")
}
