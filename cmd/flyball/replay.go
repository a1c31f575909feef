package main

import (
	"encoding"
	"maps"
	"strings"

	"github.com/spf13/cobra"

	"github.com/flyball/flyball/internal/rules/config"
	"github.com/flyball/flyball/internal/tool/replay"
)

func replayCommand() *cobra.Command {
	var c replay.Command
	command := &cobra.Command{
		Use: "replay [LOG...]", Short: "Run access logs through a policy, to see whom it would refuse.",
		Long: `Reads flyball's decision log, the logs of nginx, Apache, Caddy, Traefik, HAProxy, Envoy, Istio, Kong, IIS, AWS ALB, CloudFront and Cloudflare,
and other JSON and CSV, plain or gzip; with no LOG, or -, from standard input.
It counts in memory, and opens neither the policy's store nor its lookup URL.`,
		Example: `  flyball replay access.log --suggest
  flyball replay access.log* --limit 100/min --compare --html report.html
  flyball replay access.log --config now.yaml --config proposed.yaml
  flyball replay usage.csv --limit 200k/min --key-field org --cost-field input,output`,
		Args: func(*cobra.Command, []string) error { return c.Validate() },
	}
	flags := command.Flags()
	flags.StringArrayVar(&c.Config, "config", nil, "A policy `FILE`. Give two to see who gains and who loses.")
	flags.Func("limit", "One `RATE` for each client, such as 10/min.", forAllPlans(&c.Rule.Limit))
	flags.BoolVar(&c.Compare, "compare", false, "Try --limit under each of the five algorithms.")
	flags.BoolVar(&c.Suggest, "suggest", false, "Find the tightest rate and burst that leave --share of clients untouched.")
	flags.BoolVar(&c.Anonymous, "anonymous", false, "Take every caller for anonymous, and so limit it by its address.")
	groupFlags(flags, "What to try")

	flags.StringVar((*string)(&c.Rule.Algorithm), "algorithm", "", algorithmUsage)
	flags.Func("burst", "A token bucket admits `N` at once.", forAllPlans(&c.Rule.Burst))
	flags.Func("queue", "`N` may wait in a leaky bucket.", forAllPlans(&c.Rule.Queue))
	flags.Func("key", "The `KEY` of a client: ip, global, header:NAME, query:NAME or cookie:NAME. Default: the log's key, else ip.",
		eachItem(",", func(text string) error {
			c.Rule.Key = append(c.Rule.Key, config.KeyPart{})
			return c.Rule.Key[len(c.Rule.Key)-1].UnmarshalText([]byte(text))
		}))
	flags.StringSliceVar(&c.Proxies, "trusted-proxies", nil, "The `CIDR` of load balancers whose logged X-Forwarded-For is believed.")
	flags.StringVar(&c.ShareText, "share", "", "The `PERCENT` of clients that a suggestion leaves untouched. Default: 99.9%.")
	flags.StringVar(&c.PeriodText, "period", "", "The `PERIOD` of the suggested rate. Default: 1m.")
	flags.StringVar(&c.CurrencyText, "currency", "", "Suggest a limit in money: the log's costs are in this `CODE`, USD, EUR or GBP.")
	groupFlags(flags, "With --limit or --suggest")

	fields := map[string]string{}
	timeField := flags.String("time-field", "", "The `NAME` of the time's field or column.")
	keyField := flags.String("key-field", "", "The `NAME` of the one that tells clients apart. It may hold secrets, and is never shown.")
	nameField := flags.String("name-field", "", "Like --key-field, for a `NAME` whose values may be shown.")
	costFields := flags.StringArray("cost-field", nil, "The `NAME` of the cost's field or column. Several are summed.")
	flags.Func("field", "`FIELD=NAME` says where another stands: address, plan, "+
		"method, host, path, query, status, bytes, duration, amount, model or header:NAME.",
		eachItem(";", pairsInto(fields)))
	flags.StringVar(&c.Log.Format, "log-format", "", "The `FORMAT` from your nginx log_format or Apache LogFormat, as it stands there.")
	flags.StringVar(&c.Log.TimeFormat, "time-format", "",
		"A Go `LAYOUT` such as '1/2/2006 15:04:05', or seconds for times that count from 0.")
	flags.StringVar(&c.TimeZone, "time-zone", "", "The `ZONE` of times that name none. Default: UTC.")
	groupFlags(flags, "Reading the log")

	flags.BoolVar(&c.JSON, "json", false, "Print JSON in place of tables.")
	flags.StringVar(&c.HTML, "html", "", "Also write a page with plots to this `FILE`.")
	top := flags.Uint16("top", 10, "List `N` clients.")
	groupFlags(flags, "Output")

	_ = command.RegisterFlagCompletionFunc("algorithm", completeAlgorithms)
	command.RunE = func(_ *cobra.Command, logs []string) error {
		c.Logs, c.Top = logs, int(*top)
		c.Log.Sources = map[string]string{
			"time": *timeField, "key": *keyField, "client_name": *nameField, "cost": strings.Join(*costFields, ","),
		}
		maps.DeleteFunc(c.Log.Sources, func(_, name string) bool { return name == "" })
		maps.Copy(c.Log.Sources, fields)
		return c.Run(command.Context())
	}
	return command
}

// A textValue is a pointer to a T that can be read from text.
type textValue[T any] interface {
	*T
	encoding.TextUnmarshaler
}

// forAllPlans returns a flag's parser, which gives every plan the same value.
func forAllPlans[T any, P textValue[T]](target *config.PerPlan[T]) func(string) error {
	return func(text string) error {
		var value T
		err := P(&value).UnmarshalText([]byte(text))
		*target = config.ForAll(value)
		return err
	}
}

// eachItem returns a flag's parser, which passes each item of a list to parse.
func eachItem(separator string, parse func(string) error) func(string) error {
	return func(list string) error {
		for item := range strings.SplitSeq(strings.TrimSuffix(list, separator), separator) {
			if err := parse(item); err != nil {
				return err
			}
		}
		return nil
	}
}
