package server

import (
	"errors"

	"github.com/flyball/flyball/internal/config"
)

func (s *Server) wireEnvoy(first *config.File) error {
	if first.Envoy == nil {
		return nil
	}
	return errors.ErrUnsupported
}
