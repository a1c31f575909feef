//go:build unix

package redistest

import "syscall"

// Freeze stops the server until Thaw. It still accepts connections, and never replies.
func (s *Server) Freeze() { s.signal(syscall.SIGSTOP) }

// Thaw lets a frozen server go on.
func (s *Server) Thaw() { s.signal(syscall.SIGCONT) }

func (s *Server) signal(signal syscall.Signal) {
	if err := s.process.Cmd.Process.Signal(signal); err != nil {
		s.t.Fatal(err)
	}
}
