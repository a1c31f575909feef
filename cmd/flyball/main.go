// Command flyball limits the rate of requests to an API: as a gateway, or as a service that other proxies and applications ask.
package main

import (
	"context"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"syscall"
	_ "time/tzdata" // calendar quotas need time zones, also on a machine that has none

	"github.com/alecthomas/kong"
)

// A command's Run method may ask for a context.Context, which ends at the first interrupt or SIGTERM.
type commands struct {
	Demo    demoCmd    `cmd:"" group:"Run" help:"Run a sample API behind the gateway, with traffic to watch."`
	Serve   serveCmd   `cmd:"" group:"Run" help:"Run the gateway, or every listener that a policy file names."`
	Init    initCmd    `cmd:"" group:"Write a policy" help:"Write a starter policy file."`
	Check   checkCmd   `cmd:"" group:"Write a policy" help:"Report a policy file's errors, or say what each rule does."`
	Explain explainCmd `cmd:"" group:"Write a policy" help:"Show the rules, keys and costs that a request would meet."`
	Replay  replayCmd  `cmd:"" group:"Write a policy" help:"Run access logs through a policy, to see whom it would refuse."`
	Clients clientsCmd `cmd:"" group:"Operate" help:"Manage the file of API keys."`
	Keys    keysCmd    `cmd:"" group:"Operate" help:"Look up, reset, ban or override a client of a running server."`

	Completion  completionCmd    `cmd:"" group:"Other" help:"Print the script that sets up shell completion."`
	Version     versionCmd       `cmd:"" group:"Other" help:"Print the version."`
	VersionFlag kong.VersionFlag `name:"version" help:"Print the version."`
}

const description = `Exact rate limits for any HTTP or gRPC API.

Examples:

  flyball demo
  flyball serve --upstream http://127.0.0.1:9000 --limit 100/min
  flyball init && flyball serve --config flyball.yaml`

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once

	parser := kong.Must(new(commands),
		kong.Name("flyball"),
		kong.Description(description),
		kong.Vars{"version": "flyball " + buildVersion()},
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, NoExpandSubcommands: true, WrapUpperBound: 110}),
		kong.BindFor(ctx),
	)
	completeIfAsked(parser)
	ignoreEmptyVariables(parser.Model.Node)
	args := os.Args[1:]
	switch {
	case len(args) == 0:
		args = []string{"--help"}
	case args[0] == "help":
		args = append(args[1:], "--help")
	}
	command, err := parser.Parse(args)
	parser.FatalIfErrorf(err)
	parser.FatalIfErrorf(command.Run())
}

// ignoreEmptyVariables leaves their flags at the default. Compose and Helm pass a setting that was left out as an empty one.
func ignoreEmptyVariables(command *kong.Node) {
	for _, flag := range command.Flags {
		flag.Tag.Envs = slices.DeleteFunc(slices.Clone(flag.Tag.Envs), func(name string) bool {
			value, isSet := os.LookupEnv(name)
			return isSet && value == ""
		})
	}
	for _, child := range command.Children {
		ignoreEmptyVariables(child)
	}
}

// version is set by a release build, with -ldflags "-X main.version=...".
var version string

func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		return info.Main.Version
	}
	return version
}

type versionCmd struct{}

func (versionCmd) Run(command *kong.Context) error {
	return kong.VersionFlag(true).BeforeReset(command.Kong, command.Model.Vars())
}
