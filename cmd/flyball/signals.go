package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"
)

var errTerminated = errors.New("terminated")

// untilSignal returns a context that ends at Ctrl-C or SIGTERM. A second signal ends the process at once.
func untilSignal() context.Context {
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		first := <-signals
		signal.Stop(signals)
		if first == syscall.SIGTERM {
			cancel(errTerminated)
		}
		cancel(nil)
	}()
	return ctx
}

// splitSignals tells apart the causes that end a context from untilSignal: SIGTERM closes terminated, and
// any other ends interrupted.
func splitSignals(signalled context.Context) (interrupted context.Context, terminated <-chan struct{}) {
	interrupted, interrupt := context.WithCancel(context.Background())
	terminate := make(chan struct{})
	context.AfterFunc(signalled, func() {
		if errors.Is(context.Cause(signalled), errTerminated) {
			close(terminate)
		} else {
			interrupt()
		}
	})
	return interrupted, terminate
}
