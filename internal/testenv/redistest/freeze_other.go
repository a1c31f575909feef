//go:build !unix

package redistest

// Freeze skips the test.
func (s *Server) Freeze() { s.t.Skip("freezing a process needs SIGSTOP") }

// Thaw does nothing.
func (s *Server) Thaw() {}
