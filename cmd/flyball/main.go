// Command flyball limits the rate of requests to an API: as a gateway, or as a service that other
// proxies and applications ask.
package main

import (
	"fmt"
	"os"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
)

// The exit statuses.
const (
	exitFailure = 1
	exitUsage   = 80 // The command line was not understood, so nothing ran.
)

func main() {
	ctx := untilSignal()
	root := rootCommand()
	if line := os.Getenv("COMP_LINE"); line != "" {
		complete(root, line)
		return
	}
	if len(os.Args) > 1 && os.Args[1] == "help" {
		root.SetArgs(append(os.Args[2:], "--help"))
	}
	status := exitUsage
	root.PersistentPreRunE = func(command *cobra.Command, _ []string) error {
		err := readVariables(command.Flags())
		if err == nil {
			status = exitFailure
		}
		return err
	}
	if err := root.ExecuteContext(ctx); err != nil {
		const prefix = "flyball: error: "
		fmt.Fprintln(os.Stderr, prefix+strings.ReplaceAll(err.Error(), "\n", "\n"+strings.Repeat(" ", len(prefix))))
		os.Exit(status)
	}
}

func rootCommand() *cobra.Command {
	cobra.EnableCommandSorting = false
	cobra.MousetrapHelpText = "" // On Windows, cobra would refuse to start from a shortcut.
	root := &cobra.Command{
		Use: "flyball COMMAND", Short: "Exact rate limits for any HTTP or gRPC API.",
		Example: `  flyball demo
  flyball serve --upstream http://127.0.0.1:9000 --limit 100/min
  flyball init && flyball serve --config flyball.yaml`,
		Args: noArguments, RunE: func(root *cobra.Command, _ []string) error { return root.Help() },
		SilenceErrors: true, SilenceUsage: true,
	}
	root.SetHelpFunc(printHelp)
	root.PersistentFlags().BoolP("help", "h", false, "Show help.")
	root.PersistentFlags().BoolFunc("version", "Print the version.", func(string) error {
		printVersion(root, nil)
		os.Exit(0)
		return nil
	})
	addGroup(root, "Run", demoCommand(), serveCommand())
	addGroup(root, "Write a policy", initCommand(), checkCommand(), explainCommand(), testCommand(), replayCommand())
	addGroup(root, "Operate", clientsCommand(), keysCommand(), usageCommand())
	addGroup(root, "Other", completionCommand(),
		&cobra.Command{Use: "version", Short: "Print the version.", Args: noArguments, Run: printVersion})
	return root
}

// version is set by a release build, with -ldflags "-X main.version=...".
var version string

func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		return info.Main.Version
	}
	return version
}

func printVersion(*cobra.Command, []string) { fmt.Println("flyball", buildVersion()) }
