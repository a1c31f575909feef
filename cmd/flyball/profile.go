//go:build profile && unix

package main

import (
	"log"
	"os"
	"os/signal"
	"runtime/pprof"
	"syscall"
)

// A build with the tag "profile" records its use of the CPU in cpu.pprof, in its directory, until SIGUSR1 ends it.
// "bench/run profile" makes default.pgo from such records.
func init() {
	file, err := os.Create("cpu.pprof")
	if err != nil {
		log.Fatal(err)
	}
	if err := pprof.StartCPUProfile(file); err != nil {
		log.Fatal(err)
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGUSR1)
	go func() {
		<-signals
		pprof.StopCPUProfile()
		os.Exit(0)
	}()
}
