package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/flyball/flyball/internal/rules/clients"
	"github.com/flyball/flyball/internal/tool/check"
	"github.com/flyball/flyball/internal/tool/explain"
	"github.com/flyball/flyball/internal/tool/offline"
	"github.com/flyball/flyball/internal/tool/setup"
)

func policyPath(args []string) string { return cmp.Or(append(args, setup.DefaultPolicy)...) }

func initCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "init [FILE]", Short: "Write a starter policy file.", Args: arguments(0, 1),
		Long: `FILE is flyball.yaml by default, and - prints the starter.
The starter has a token bucket for each client, and strict limits by address on login and signup.
An empty clients.yaml is written beside it. No file is ever overwritten.`,
	}
	forLLM := command.Flags().Bool("llm", false, "Write a gateway to an LLM vendor instead, with a key and a budget for each client.")
	command.RunE = func(_ *cobra.Command, args []string) error {
		starter := setup.ForAPI
		if *forLLM {
			starter = setup.ForLLM
		}
		return starter.Init(policyPath(args), os.Stdout)
	}
	return command
}

func checkCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "check [FILE]", Short: "Report a policy file's errors, or say what each rule does.", Args: arguments(0, 1),
		Long: `FILE is flyball.yaml by default. The files that it names are read too: clients, keys, certificates and
Envoy's rules. No store or URL is contacted. The exit status is 1 if there is an error.`,
	}
	strict := command.Flags().Bool("strict", false, "Fail on warnings too.")
	quiet := command.Flags().BoolP("quiet", "q", false, "Print only errors and warnings.")
	command.RunE = func(_ *cobra.Command, args []string) error {
		if *quiet {
			return check.Run(policyPath(args), *strict, io.Discard, os.Stderr)
		}
		return check.Run(policyPath(args), *strict, os.Stdout, os.Stderr)
	}
	return command
}

func explainCommand() *cobra.Command {
	request := explain.Command{Request: offline.Request{Attrs: map[string]string{}}}
	command := &cobra.Command{
		Use: "explain FILE METHOD URL", Short: "Show the rules, keys and costs that a request would meet.", Args: arguments(3, 3),
		Long: `FILE is the policy, and URL may be only a path.
Nothing is charged, and no store, lookup URL or JWKS URL is contacted, so their variables need not be set.`,
		Example: `  flyball explain flyball.yaml POST /login --ip 198.51.100.7
  flyball explain flyball.yaml GET https://api.example/v1/search -H 'X-API-Key: ...'
  flyball explain flyball.yaml POST /v1/chat --client acme --plan pro --attr org=acme --json`,
		RunE: func(command *cobra.Command, args []string) error {
			request.Method, request.URL = args[1], args[2]
			return request.Run(command.Context(), args[0], os.Stdout)
		},
	}
	flags := command.Flags()
	flags.StringArrayVarP(&request.Headers, "header", "H", nil, "A header to send, as `'NAME: VALUE'`.")
	flags.StringVarP(&request.Body, "data", "d", "", "Its `BODY`, as JSON or a form.")
	flags.TextVar(&request.IP, "ip", offline.UsualAddr, "The `ADDRESS` that it comes from.")
	flags.StringVar(&request.Client, "client", "", "Take it to be from the client of this `NAME`, whatever its key.")
	flags.StringVar(&request.Plan, "plan", "", "Take its client to be on this `PLAN`.")
	flags.Func("attr", "Give its client an attribute, as `NAME=VALUE`. May be repeated.", pairsInto(request.Attrs))
	flags.BoolVar(&request.JSON, "json", false, "Print JSON.")
	return command
}

func clientsCommand() *cobra.Command {
	client := setup.Client{Attrs: map[string]string{}}
	add := &cobra.Command{
		Use: "add NAME", Short: "Add a client to the file, and print its new key.", Args: arguments(1, 1),
		Long: `Only the key goes to standard output. It is shown once: the file holds its SHA-256.
A running server picks the client up by itself.`,
		Example: `  flyball clients add acme --plan pro
  flyball clients add alice --plan free --attr org=acme --config /etc/flyball/flyball.yaml`,
		RunE: func(_ *cobra.Command, args []string) error {
			client.Name = args[0]
			return client.Add(os.Stdout, os.Stderr)
		},
	}
	flags := add.Flags()
	flags.StringVar(&client.Plan, "plan", "", "Its `PLAN`.")
	flags.Func("attr", "An attribute as `NAME=VALUE`, such as org=acme. May be repeated.", pairsInto(client.Attrs))
	flags.StringVar(&client.Config, "config", "",
		"The policy `FILE`, which names the clients file and the plans. Default: flyball.yaml, if it exists.")
	flags.StringVar(&client.File, "file", "", "The clients `FILE`. Default: the policy's, or else clients.yaml.")

	command := parentCommand("clients", "Manage the file of API keys.")
	command.AddCommand(add, &cobra.Command{
		Use: "key", Short: "Print a new key and its hash, for a client's second key or your own database.", Args: noArguments,
		RunE: func(*cobra.Command, []string) error {
			key, hash := clients.NewKey()
			_, err := fmt.Printf("key: %s\nkey_sha256: %s\n", key, hash)
			return err
		},
	})
	return command
}

// pairsInto returns a flag's parser, which adds NAME=VALUE to pairs.
func pairsInto(pairs map[string]string) func(string) error {
	return func(text string) error {
		name, value, found := strings.Cut(text, "=")
		if !found {
			return errors.New("write it as NAME=VALUE")
		}
		pairs[name] = value
		return nil
	}
}
