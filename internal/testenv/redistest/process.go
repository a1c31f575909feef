package redistest

import "github.com/flyball/flyball/internal/testenv"

// Process returns the running server.
func (s *Server) Process() *testenv.Process { return s.process }
