package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/flyball/flyball/internal/config"
	"github.com/flyball/flyball/internal/server"
)

type serveCmd struct {
	Config    string      `short:"c" placeholder:"FILE" predictor:"file" env:"FLYBALL_CONFIG" help:"A policy file, in place of the flags below. Reloaded on change and on SIGHUP."`
	LogFormat string      `enum:"text,json" default:"text" env:"FLYBALL_LOG_FORMAT" help:"text or json."`
	Flags     policyFlags `embed:"" envprefix:"FLYBALL_"`
}

func (*serveCmd) Help() string {
	return `Examples:

  flyball serve --upstream http://127.0.0.1:9000 --limit 100/min
  flyball serve --upstream http://127.0.0.1:9000 --limit 10/s --burst 50 --key header:X-API-Key
  flyball serve --upstream http://api:9000 --limit 100/min --redis redis://redis:6379 --trusted-proxies 10.0.0.0/8
  flyball serve --config flyball.yaml`
}

func (c *serveCmd) Run(ctx context.Context, command *kong.Context) error {
	log := slog.New(slog.NewTextHandler(os.Stderr, nil))
	if c.LogFormat == "json" {
		log = slog.New(slog.NewJSONHandler(os.Stderr, nil))
	}
	slog.SetDefault(log)

	load := func() (*config.File, error) { return policyOfFlags(command.Flags()) }
	switch {
	case c.Config != "":
		if err := c.rejectPolicyFlags(command); err != nil {
			return err
		}
		load = func() (*config.File, error) { return config.Load(c.Config) }
	case c.Flags.Upstream == "" || c.Flags.Limit == "":
		return errors.New("serve needs --upstream and --limit, as in --upstream http://127.0.0.1:9000 --limit 100/min, or else --config FILE")
	}
	hangUp := make(chan os.Signal, 1)
	signal.Notify(hangUp, syscall.SIGHUP)
	s, err := server.Open(server.Options{Load: load, Reload: hangUp, Log: log, Version: buildVersion()})
	if err != nil {
		return err
	}
	return s.Run(ctx)
}

// rejectPolicyFlags only warns of a variable that the file does not use, since another command may need it.
func (c *serveCmd) rejectPolicyFlags(command *kong.Context) error {
	for _, given := range command.Path {
		if flag := given.Flag; flag != nil && flag.Tag.Has("field") {
			return fmt.Errorf("--%s does not go with --config: set %s in the file", flag.Name, flag.Tag.Get("field"))
		}
	}
	policy, err := os.ReadFile(c.Config)
	if err != nil {
		return err
	}
	for _, flag := range command.Flags() {
		if flag.Tag.Has("field") && os.Getenv(flag.Envs[0]) != "" && !bytes.Contains(policy, []byte(flag.Envs[0])) {
			slog.Warn("a variable has no effect with --config, unless the file names it", "variable", flag.Envs[0])
		}
	}
	return nil
}
