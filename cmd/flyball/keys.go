package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/flyball/flyball/internal/door/admin"
)

// keysFlags are the flags that all commands of "flyball keys" share.
type keysFlags struct {
	server admin.Client
	asJSON bool
}

func keysCommand() *cobra.Command {
	command := parentCommand("keys", "Look up, reset, ban, override or top up a client of a running server.")
	command.Example = `  flyball keys show acme
  flyball keys show - < api-key.txt
  flyball keys reset acme --rule api
  flyball keys ban 203.0.113.9 --for 24h
  flyball keys override acme 5000/min --rule api --for 7d
  flyball keys grant acme 5000 --rule monthly --id order-1042`
	var k keysFlags
	flags := command.PersistentFlags()
	flags.StringVar(&k.server.Address, "admin", "127.0.0.1:9090", "The server's admin listener, as an `ADDRESS` or a URL.")
	flags.StringVar(&k.server.Token, "token", "", "Its `TOKEN`. Other users can see a flag, so prefer the variable.")
	flags.BoolVar(&k.asJSON, "json", false, "Print the server's answer as JSON.")
	bindVariable(flags, "admin", "FLYBALL_ADMIN")
	bindVariable(flags, "token", "FLYBALL_ADMIN_TOKEN")
	command.AddCommand(
		k.action("show CLIENT", "Show what a client has left under each rule, without spending any."),
		k.action("reset CLIENT", "Forget what a client has spent, and the bans that it earned."),
		k.action("ban CLIENT", "Refuse a client for a time."),
		k.action("unban CLIENT", "Lift a client's bans."),
		k.action("override CLIENT LIMIT", "Give a client another limit for a time, such as 1000/min or unlimited; off ends it."),
		k.action("grant CLIENT AMOUNT",
			"Give a client more of a quota for this period only, such as 5000, or 5.00 under a limit in money."),
		k.action("forget CLIENT", "Make every instance ask the lookup about a client again, as after a new plan or a revoked key."),
		k.command("list", "List the bans and overrides that operators have set.",
			func(ctx context.Context, _ []string) (fmt.Stringer, error) { return k.server.List(ctx) }),
		k.command("lift ID", "End one of those, by the ID that list shows.",
			func(ctx context.Context, args []string) (fmt.Stringer, error) { return k.server.Lift(ctx, args[0]) }),
	)
	return command
}

// command returns a command that takes the arguments named in use, and prints what ask returns.
func (k *keysFlags) command(use, short string, ask func(context.Context, []string) (fmt.Stringer, error)) *cobra.Command {
	count := strings.Count(use, " ")
	return &cobra.Command{Use: use, Short: short, Args: arguments(count, count), RunE: func(command *cobra.Command, args []string) error {
		answer, err := ask(command.Context(), args)
		switch {
		case err != nil && strings.Contains(err.Error(), "like $") && !strings.Contains(strings.Join(args, ""), "$"):
			err = fmt.Errorf("%w (in a shell, put it in single quotes, or the $ is lost)", err)
		case err != nil:
		case k.asJSON:
			encoder := json.NewEncoder(os.Stdout)
			encoder.SetIndent("", "  ")
			err = encoder.Encode(answer)
		default:
			_, err = fmt.Print(answer)
		}
		return err
	}}
}

// action returns a command about one client.
func (k *keysFlags) action(use, short string) *cobra.Command {
	var request admin.KeyRequest
	action, _, _ := strings.Cut(use, " ")
	command := k.command(use, short, func(ctx context.Context, args []string) (fmt.Stringer, error) {
		request.Client = args[0]
		if action == "override" {
			request.Limit = args[1]
		}
		if request.Client == "-" {
			line, err := bufio.NewReader(os.Stdin).ReadString('\n')
			if err != nil && !errors.Is(err, io.EOF) {
				return nil, err
			}
			request.Client = strings.TrimPrefix(line, "\ufeff")
		}
		if action == "grant" {
			return k.grant(ctx, request, args[1])
		}
		return k.server.Act(ctx, action, request)
	})
	command.Long = "CLIENT is a name, an address, a key or a fingerprint; - reads it from standard input."
	flags := command.Flags()
	flags.StringVar(&request.Rule, "rule", "", "Only this `RULE`.")
	flags.StringVar(&request.Plan, "plan", "", "The `PLAN` of a client that the policy cannot look up, such as a token's subject.")
	if action == "ban" || action == "override" {
		flags.StringVar(&request.For, "for", "1h", "For how much `TIME`, such as 15m or 7d.")
	}
	if action == "grant" {
		flags.StringVar(&request.ID, "id", "", "The `ORDER` that pays for it. An id works once, so the command is safe to repeat.")
	}
	return command
}

// grant makes up an id if none is given, so that it can print the id for a retry when no answer comes.
func (k *keysFlags) grant(ctx context.Context, request admin.KeyRequest, amount string) (fmt.Stringer, error) {
	request.Amount, request.ID = admin.Amount(amount), cmp.Or(request.ID, admin.NewOrderID())
	report, err := k.server.Act(ctx, "grant", request)
	if errors.Is(err, admin.ErrNoAnswer) {
		err = fmt.Errorf("%w; it is safe to try again with --id %s", err, request.ID)
	}
	return report, err
}
