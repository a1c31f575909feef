package main

import (
	"github.com/spf13/cobra"

	"github.com/flyball/flyball/internal/tool/usage"
)

func usageCommand() *cobra.Command {
	var c usage.Command
	command := &cobra.Command{
		Use: "usage LOG...", Short: "Sum decision logs by client, rule and period.",
		Long: `Reads the logs of any number of instances, plain or gzip; for -, from standard input.
A line that is met twice counts once.`,
		Example: `  flyball usage decisions.jsonl*
  flyball usage */decisions.jsonl* --from 2028-03-01 --to 2028-03-31 --by attr:org --csv
  flyball usage decisions.jsonl --by client,model --period day --json`,
		Args: func(_ *cobra.Command, logs []string) error {
			c.Logs = logs
			_, err := c.Options()
			return err
		},
		RunE: func(command *cobra.Command, _ []string) error { return c.Run(command.Context()) },
	}
	flags := command.Flags()
	flags.StringVar(&c.From, "from", "", "The first `DATE` to count, such as 2028-03-01. It may also be a month or an instant.")
	flags.StringVar(&c.To, "to", "", "The last `DATE` to count. That day or month is included, and an instant is not.")
	flags.StringSliceVar(&c.By, "by", nil, "The `GROUP` of a row: client (the default), plan, model or attr:NAME, or several with commas.")
	flags.StringVar(&c.Period, "period", "",
		"The `PERIOD` of a row: day, month or total. Default: each quota's own, and months for other rules.")
	flags.StringVar(&c.TimeZone, "time-zone", "", "The `ZONE` of those dates, days and months. Default: UTC.")
	groupFlags(flags, "What to sum")
	flags.BoolVar(&c.CSV, "csv", false, "Print CSV in place of a table.")
	flags.BoolVar(&c.JSON, "json", false, "Print JSON in place of a table.")
	groupFlags(flags, "Output")
	return command
}
