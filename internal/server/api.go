package server

import (
	"errors"

	"github.com/flyball/flyball/internal/config"
)

func (s *Server) wireAPI(first *config.File) error {
	if first.API == nil {
		return nil
	}
	return errors.ErrUnsupported
}
