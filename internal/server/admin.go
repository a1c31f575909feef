package server

import (
	"errors"

	"github.com/flyball/flyball/internal/config"
	"github.com/flyball/flyball/internal/rules"
)

func (s *Server) wireAdmin(first *config.File) error {
	if first.Admin == nil {
		return nil
	}
	return errors.ErrUnsupported
}

// observer returns what sees each decision, or nil. It is called before the store is opened.
func (s *Server) observer(*config.File) func(*rules.Outcome) { return nil }
