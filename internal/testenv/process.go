package testenv

import (
	"context"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"
)

// Patience bounds every wait for something that should happen. It is long, so that a busy machine fails no test.
const Patience = 60 * time.Second

// Eventually polls until done reports true, and fails the test once Patience has run out.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// handedOut holds when FreeAddr last returned each address. The kernel may offer one again before its server has bound it.
var handedOut sync.Map

// FreeAddr returns a loopback address on which nothing listens, and which it has not returned lately.
func FreeAddr(t testing.TB) string {
	t.Helper()
	for {
		listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		addr := listener.Addr().String()
		_ = listener.Close()
		last, repeated := handedOut.Swap(addr, time.Now())
		if !repeated || time.Since(last.(time.Time)) > Patience {
			return addr
		}
	}
}

// WaitForListener returns once addr accepts connections.
func WaitForListener(t testing.TB, addr string) {
	t.Helper()
	Eventually(t, addr+" to listen", func() bool {
		conn, err := new(net.Dialer).DialContext(context.Background(), "tcp", addr)
		return err == nil && conn.Close() == nil
	})
}

// A Process is a program that ends with its test.
type Process struct {
	Cmd    *exec.Cmd
	log    string
	exited chan struct{}
	err    error
}

// Start runs cmd until the test ends, and shows its output if the test fails.
func Start(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{Cmd: cmd, log: filepath.Join(t.TempDir(), "output"), exited: make(chan struct{})}
	output, err := os.Create(p.log)
	if err != nil {
		t.Fatal(err)
	}
	defer output.Close()
	cmd.Stdout, cmd.Stderr = output, output
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		p.err = cmd.Wait()
		close(p.exited)
	}()
	t.Cleanup(func() {
		_ = p.Stop(syscall.SIGTERM)
		if t.Failed() {
			t.Logf("output of %s:\n%s", cmd, p.Output())
		}
	})
	return p
}

// Output returns what the process has printed so far.
func (p *Process) Output() string {
	output, _ := os.ReadFile(p.log)
	return string(output)
}

// Stop sends signal, kills the process if it outlasts five seconds, and returns how it exited.
func (p *Process) Stop(signal os.Signal) error {
	_ = p.Cmd.Process.Signal(signal)
	select {
	case <-p.exited:
	case <-time.After(5 * time.Second):
		_ = p.Cmd.Process.Kill()
		<-p.exited
	}
	return p.err
}
