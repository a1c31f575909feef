// Package demo runs a sample API behind the real gateway, and traffic to watch, all on loopback.
package demo

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/flyball/flyball/internal/rules/config"
	"github.com/flyball/flyball/internal/server"
)

//go:embed policy.yaml
var policyTemplate string

// Options describe a demo. A port that is taken gives way to a free one.
type Options struct {
	Port, AdminPort uint16
	Out             io.Writer
	Log             *slog.Logger
	Version         string
}

// Run runs the demo until ctx ends.
func Run(ctx context.Context, options Options) error {
	polite := &caller{client: "polite", plan: "free", request: "GET /v1/hello", rate: steady(30), polite: true}
	greedy := &caller{client: "greedy", plan: "free", request: "GET /v1/hello", rate: steady(30)}
	callers := append(crowd(), polite, greedy)

	socket, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	api := &http.Server{Handler: sampleAPI(), ReadHeaderTimeout: time.Minute}
	go func() { _ = api.Serve(socket) }()
	defer api.Close()

	dir, err := makeDir()
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	policy := filepath.Join(dir, "flyball.yaml")
	addresses := strings.NewReplacer("GATEWAY", loopback(options.Port), "ADMIN", loopback(options.AdminPort),
		"UPSTREAM", "http://"+socket.Addr().String())
	if err := errors.Join(
		os.WriteFile(policy, []byte(addresses.Replace(policyTemplate)), 0o600),
		os.WriteFile(filepath.Join(dir, "clients.yaml"), clientsFile(callers), 0o600),
	); err != nil {
		return err
	}
	load := func() (*config.File, error) { return config.Load(policy) }
	s, err := server.Open(server.Options{Load: load, Log: options.Log, Version: options.Version})
	if err != nil {
		return err
	}

	gateway := "http://" + s.Addr("gateway")
	fmt.Fprintf(options.Out, introduction, gateway, s.Addr("admin"), policy)
	var running sync.WaitGroup
	defer running.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: len(callers)}}
	for _, c := range callers {
		running.Go(func() { c.run(ctx, client, gateway) })
	}
	running.Go(func() { report(ctx, options.Out, polite, greedy) })
	return s.Run(ctx)
}

// makeDir makes the directory of the demo's policy. The container image has no temporary directory, but can
// write to its working one.
func makeDir() (string, error) {
	dir, tempErr := os.MkdirTemp("", "flyball-demo-")
	if tempErr == nil {
		return dir, nil
	}
	dir, err := os.MkdirTemp(".", "flyball-demo-")
	if err != nil {
		return "", fmt.Errorf("the demo needs a directory for its policy, so set TMPDIR: %w", errors.Join(tempErr, err))
	}
	return filepath.Abs(dir)
}

// loopback returns the address of port or, if that is taken, of any free one.
func loopback(port uint16) string {
	addr := fmt.Sprint("127.0.0.1:", port)
	probe, err := net.Listen("tcp", addr)
	if err != nil {
		return "127.0.0.1:0"
	}
	_ = probe.Close()
	return addr
}

func clientsFile(callers []*caller) (yaml []byte) {
	for _, c := range callers {
		if c.client != "" {
			yaml = fmt.Appendf(yaml, "- {name: %s, plan: %s, key_sha256: %x}\n", c.client, c.plan, sha256.Sum256([]byte(c.key())))
		}
	}
	return yaml
}

const introduction = `A sample API is running behind flyball. Ctrl-C stops it.

You may call it 5 times a minute. Try this six times:

    curl -i %s/v1/hello

Dashboard:  http://%s
Policy:     %s (edit it, and it reloads)

Two clients are each allowed 5 requests a second, in bursts of 10, and each wants 30.
The polite one waits when RateLimit-Remaining is 0. The greedy one never does, and gains nothing.

               polite                greedy
  after    200 OK  429 refused   200 OK  429 refused
`

// report prints the totals each second at first, and then seldom, so that the introduction stays in sight.
func report(ctx context.Context, out io.Writer, polite, greedy *caller) {
	ticks := time.Tick(time.Second)
	for seconds := 1; ; seconds++ {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		if seconds <= 5 || seconds == 10 || seconds%30 == 0 {
			fmt.Fprintf(out, "%6ds %9d %12d %8d %12d\n", seconds,
				polite.served.Load(), polite.refused.Load(), greedy.served.Load(), greedy.refused.Load())
		}
	}
}
