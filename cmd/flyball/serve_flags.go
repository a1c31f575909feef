package main

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"github.com/flyball/flyball/internal/rules/config"
)

const algorithmUsage = "The algorithm's `NAME`: token_bucket (the default), leaky_bucket, fixed_window, sliding_counter or sliding_log."

// policyFlags stand for a policy with one rule. Each is read as the field of the policy that it names.
type policyFlags struct {
	set    *pflag.FlagSet
	fields []*config.Flag
	given  map[string]int // It counts the values of each flag, by name.
}

func addPolicyFlags(set *pflag.FlagSet) *policyFlags {
	p := &policyFlags{set: set, given: map[string]int{}}
	p.text("upstream", "gateway.upstream", "The `URL` of the API to protect: http, https, h2c or unix.")
	p.text("listen", "gateway.listen", "The `ADDRESS` to listen on (default :8080).").Values = []any{":8080"}
	p.text("tls-cert", "gateway.tls.cert", "Serve HTTPS with the PEM certificate chain in this `FILE`.")
	p.text("tls-key", "gateway.tls.key", "The `FILE` of its PEM private key.")
	p.list("trusted-proxies", "trusted_proxies", "The `CIDR` of load balancers whose X-Forwarded-For is believed.")
	p.toggle("proxy-protocol", "gateway.proxy_protocol", "Those balancers speak the PROXY protocol.")
	p.toggle("preserve-host", "gateway.preserve_host", "Send the client's Host upstream. The default, except to https.")
	set.BoolFunc("no-preserve-host", "Send the upstream's own Host.", func(text string) error {
		on, err := parseToggle(text)
		return errors.Join(err, set.Set("preserve-host", fmt.Sprint(!on)))
	})
	p.toggle("shed", "gateway.shed", "Find the upstream's capacity, and answer the excess with 503.")
	groupFlags(set, "Gateway")

	p.text("limit", "rules.limit", "The `RATE` that each client may send, such as 100/min, 10/s or 50k/month.")
	p.text("algorithm", "rules.algorithm", algorithmUsage)
	p.text("burst", "rules.burst", "A token bucket admits `N` at once. Default: the limit.")
	p.text("queue", "rules.queue", "`N` may wait in a leaky bucket. Default: what drains in 30 s, at most the limit.")
	p.list("key", "rules.key",
		"The `KEY` of a client: ip (the default), global, header:NAME, query:NAME or cookie:NAME.").Values = []any{"ip"}
	p.text("per-address", "rules.per_address",
		"With a key that callers can invent, also limit each address to `N` times the limit, or off. Default: 10.")
	p.list("headers", "headers", "A further `DIALECT` of rate limit headers: ietf, x-ratelimit, openai or anthropic. Or none.")
	groupFlags(set, "Limit")

	p.text("redis", "store.redis", "Share the limit between instances through this `URL`, as in redis://127.0.0.1:6379.")
	p.text("redis-username", "store.username", "The Redis user's `NAME`, in place of the URL's.")
	p.text("redis-password", "store.password", "The Redis `PASSWORD` as it is. Prefer the variable, which other users cannot see.")
	p.text("redis-timeout", "store.timeout", "The `TIME` that a request waits for Redis. Default: 100ms.")
	p.text("on-failure", "store.on_failure", "The `MODE` while Redis is away: local (the default), allow or deny.")
	p.text("state-file", "store.file", "Without Redis, the `FILE` in which limits of over a minute outlast a restart, or none. "+
		"It is made once a ban or a limit of a day or more needs it. Default: flyball.state.")
	groupFlags(set, "Store")

	p.text("admin", "admin.listen", "Serve the dashboard, metrics and health checks on this `ADDRESS`, as in 127.0.0.1:9090.")
	p.text("admin-token", "admin.token", "The `TOKEN` that is needed if that address is not loopback.")
	groupFlags(set, "Admin")
	return p
}

// text defines a flag and its variable. The last value wins, and an empty one is none.
func (p *policyFlags) text(name, field, usage string) *config.Flag {
	flag := &config.Flag{Name: name, Field: field}
	p.set.Func(name, usage, func(text string) error {
		flag.Values = nil
		if text != "" {
			flag.Values = []any{text}
			p.given[name]++
		}
		return nil
	})
	return p.add(flag)
}

// list defines a flag whose values add up, and replace its default.
func (p *policyFlags) list(name, field, usage string) *config.Flag {
	flag := &config.Flag{Name: name, Field: field}
	p.set.Func(name, usage, eachItem(",", func(item string) error {
		flag.Values = flag.Values[:p.given[name]]
		if item != "" {
			flag.Values = append(flag.Values, item)
			p.given[name]++
		}
		return nil
	}))
	return p.add(flag)
}

func (p *policyFlags) toggle(name, field, usage string) {
	flag := &config.Flag{Name: name, Field: field}
	p.set.BoolFunc(name, usage, func(text string) error {
		on, err := parseToggle(text)
		flag.Values = []any{on}
		return err
	})
	p.add(flag)
}

func parseToggle(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "1":
		return true, nil
	case "false", "no", "0":
		return false, nil
	}
	return false, errors.New("use true or false")
}

func (p *policyFlags) add(flag *config.Flag) *config.Flag {
	p.fields = append(p.fields, flag)
	bindVariable(p.set, flag.Name, "FLYBALL_"+strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_")))
	return flag
}

// loader returns what reads the policy: from the file at path, or from the flags if that is empty.
func (p *policyFlags) loader(path string) (func() (*config.File, error), error) {
	if path == "" {
		return func() (*config.File, error) { return config.FromFlags(p.fields) }, p.check()
	}
	p.warnOfUnusedVariables(path)
	for _, flag := range p.fields {
		if p.set.Changed(flag.Name) {
			return nil, fmt.Errorf("--%s does not go with --config: set %s in the file", flag.Name, flag.Field)
		}
	}
	return func() (*config.File, error) { return config.Load(path) }, nil
}

// check refuses flags that would otherwise be lost, or blamed under the names of a policy's fields.
func (p *policyFlags) check() error {
	for _, name := range []string{"limit", "upstream"} {
		if p.given[name] > 1 {
			return fmt.Errorf("--%s is given twice: several need a policy file, which flyball init starts", name)
		}
	}
	switch {
	case p.given["upstream"] == 0 || p.given["limit"] == 0:
		return errors.New("serve needs --upstream and --limit, as in --upstream http://127.0.0.1:9000 --limit 100/min, " +
			"or else --config FILE")
	case p.given["redis"] == 0 && p.given["redis-timeout"]+p.given["on-failure"] > 0:
		return errors.New("--redis-timeout and --on-failure apply only with --redis")
	case p.given["redis"] == 0 && p.given["redis-username"]+p.given["redis-password"] > 0:
		return errors.New("--redis-username and --redis-password apply only with --redis")
	}
	return nil
}

// warnOfUnusedVariables does not fail, since another command may need them.
func (p *policyFlags) warnOfUnusedVariables(path string) {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() { // A pipe can be read only once.
		return
	}
	policy, _ := os.ReadFile(path)
	for _, flag := range p.fields {
		variable := annotation(p.set.Lookup(flag.Name), variableKey)
		if os.Getenv(variable) != "" && !bytes.Contains(policy, []byte(variable)) {
			slog.Warn("a variable has no effect with --config, unless the file names it", "variable", variable)
		}
	}
}
