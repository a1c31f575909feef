package main

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
)

// Each script has the shell ask flyball itself, with the line so far in COMP_LINE. Unlike cobra's own
// scripts, they work without the bash-completion package.
var completionScripts = map[string]string{
	"bash": "complete -o default -C flyball flyball",
	"zsh": "(( $+functions[compdef] )) || { autoload -U compinit && compinit }\n" +
		"autoload -U +X bashcompinit && bashcompinit\ncomplete -o default -C flyball flyball",
	"fish": "complete -c flyball -f -a '(COMP_LINE=(commandline -cp) flyball)'",
}

func completionCommand() *cobra.Command {
	return &cobra.Command{
		Use: "completion bash|zsh|fish", Short: "Print the script that sets up shell completion.",
		Long: `Add one of these to your shell's start-up file:

  eval "$(flyball completion bash)"
  eval "$(flyball completion zsh)"
  flyball completion fish | source`,
		ValidArgs: []string{"bash", "zsh", "fish"}, Args: cobra.MatchAll(arguments(1, 1), cobra.OnlyValidArgs),
		Run: func(_ *cobra.Command, args []string) { fmt.Println(completionScripts[args[0]]) },
	}
}

// complete prints the words that may stand at the cursor, for a shell that is completing line.
func complete(root *cobra.Command, line string) {
	if cursor, err := strconv.Atoi(os.Getenv("COMP_POINT")); err == nil && cursor >= 0 && cursor < len(line) {
		line = line[:cursor]
	}
	typed := line[strings.LastIndexByte(line, ' ')+1:]
	words := append(strings.Fields(strings.TrimSuffix(line, typed)), typed)
	words[0] = cobra.ShellCompNoDescRequestCmd
	var answer strings.Builder
	root.SetArgs(words)
	root.SetOut(&answer)
	root.SetErr(io.Discard)
	_ = root.Execute()

	if _, value, found := strings.Cut(typed, "="); found {
		typed = value
	}
	candidates, directive, _ := strings.Cut(answer.String(), ":")
	if candidates == "" && directive == fmt.Sprintln(cobra.ShellCompDirectiveDefault) {
		completeFiles(typed)
	}
	for candidate := range strings.Lines(candidates) {
		if strings.HasPrefix(candidate, typed) {
			fmt.Print(candidate)
		}
	}
}

func completeFiles(typed string) {
	directory, start := filepath.Split(typed)
	entries, _ := os.ReadDir(cmp.Or(directory, "."))
	for _, entry := range entries {
		name := entry.Name()
		if entry.IsDir() {
			name += "/"
		}
		if strings.HasPrefix(name, start) {
			fmt.Println(directory + name)
		}
	}
}

var completeAlgorithms = cobra.FixedCompletions(
	[]string{"token_bucket", "leaky_bucket", "fixed_window", "sliding_counter", "sliding_log"}, cobra.ShellCompDirectiveNoFileComp)
