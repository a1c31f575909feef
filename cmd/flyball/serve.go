package main

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/flyball/flyball/internal/observe/traces"
	"github.com/flyball/flyball/internal/rules/config"
	"github.com/flyball/flyball/internal/server"
	"github.com/flyball/flyball/internal/sparselog"
	"github.com/flyball/flyball/internal/tool/demo"
)

func serveCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "serve", Short: "Run the gateway, or every listener that a policy file names.", Args: noArguments,
		Example: `  flyball serve --upstream http://127.0.0.1:9000 --limit 100/min
  flyball serve --upstream http://127.0.0.1:9000 --limit 10/s --burst 50 --key header:X-API-Key
  flyball serve --upstream http://api:9000 --limit 100/min --redis redis://redis:6379 --trusted-proxies 10.0.0.0/8
  flyball serve --config flyball.yaml`,
	}
	flags, log := command.Flags(), slog.New(slog.NewTextHandler(os.Stderr, nil))
	path := flags.StringP("config", "c", "", "A policy `FILE`, in place of the flags below. Reloaded on change and on SIGHUP.")
	flags.Func("log-format", "The `FORMAT` of the log: text (the default) or json.", func(format string) error {
		switch format {
		case "text":
			log = slog.New(slog.NewTextHandler(os.Stderr, nil))
		case "json":
			log = slog.New(slog.NewJSONHandler(os.Stderr, nil))
		default:
			return errors.New("use text or json")
		}
		return nil
	})
	drain := server.DefaultDrain
	const drainUsage = "The `TIME` to go on serving after SIGTERM, unless the policy sets it. Default: 5s."
	flags.Func("drain", drainUsage, func(text string) (err error) {
		drain, err = config.ParseDuration(text)
		return err
	})
	bindVariable(flags, "drain", "FLYBALL_DRAIN")
	bindVariable(flags, "config", "FLYBALL_CONFIG")
	bindVariable(flags, "log-format", "FLYBALL_LOG_FORMAT")
	groupFlags(flags, "Server")
	policy := addPolicyFlags(flags)
	_ = command.RegisterFlagCompletionFunc("algorithm", completeAlgorithms)

	command.RunE = func(*cobra.Command, []string) error {
		slog.SetDefault(log)
		sparselog.ThinStandardLog(log)
		load, err := policy.loader(*path)
		if err != nil {
			return err
		}
		signal.Ignore(syscall.SIGPIPE) // The server outlives a reader of its logs.
		hangUp := make(chan os.Signal, 1)
		signal.Notify(hangUp, syscall.SIGHUP)
		tracer := traces.FromEnvironment(buildVersion(), log)
		defer tracer.Close()
		interrupted, terminated := splitSignals(command.Context())
		s, err := server.Open(server.Options{
			Load: load, Reload: hangUp, Terminate: terminated, Drain: drain,
			Traces: tracer, Log: log, Version: buildVersion(),
		})
		if err != nil {
			return err
		}
		return s.Run(interrupted)
	}
	return command
}

func demoCommand() *cobra.Command {
	command := &cobra.Command{Use: "demo", Short: "Run a sample API behind the gateway, with traffic to watch.", Args: noArguments}
	log := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	options := demo.Options{Out: os.Stdout, Log: log, Version: buildVersion()}
	flags := command.Flags()
	flags.Uint16Var(&options.Port, "port", 8080, "The gateway's `PORT` on 127.0.0.1. If it is taken, any free one.")
	flags.Uint16Var(&options.AdminPort, "admin-port", 9090, "The dashboard's `PORT`, likewise.")
	length := flags.Duration("for", 0, "Stop after this `TIME`, such as 30s.")
	command.RunE = func(*cobra.Command, []string) error {
		ctx := command.Context()
		if *length > 0 {
			var stop context.CancelFunc
			ctx, stop = context.WithTimeout(ctx, *length)
			defer stop()
		}
		return demo.Run(ctx, options)
	}
	return command
}
