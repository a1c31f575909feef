package main

import (
	"fmt"

	"github.com/alecthomas/kong"
	"github.com/posener/complete"
	"github.com/willabides/kongplete"
)

type completionCmd struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"bash, zsh or fish."`
}

func (*completionCmd) Help() string {
	return `Add one of these to your shell's start-up file:

  eval "$(flyball completion bash)"
  eval "$(flyball completion zsh)"
  flyball completion fish | source`
}

// Each script has the shell ask flyball itself, with the line so far in COMP_LINE.
var completionScripts = map[string]string{
	"bash": "complete -o default -C flyball flyball",
	"zsh":  "(( $+functions[compdef] )) || { autoload -U compinit && compinit }\nautoload -U +X bashcompinit && bashcompinit\ncomplete -o default -C flyball flyball",
	"fish": "complete -c flyball -f -a '(COMP_LINE=(commandline -cp) flyball)'",
}

func (c *completionCmd) Run(command *kong.Context) error {
	_, err := fmt.Fprintln(command.Stdout, completionScripts[c.Shell])
	return err
}

// completeIfAsked answers a shell that is completing a line, and exits.
func completeIfAsked(parser *kong.Kong) {
	kongplete.Complete(parser, kongplete.WithPredictors(map[string]complete.Predictor{
		"file":      complete.PredictFiles("*"),
		"algorithm": complete.PredictSet("token_bucket", "leaky_bucket", "fixed_window", "sliding_counter", "sliding_log"),
	}))
}
