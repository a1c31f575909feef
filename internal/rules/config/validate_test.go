package config

import (
	"fmt"
	"strings"
	"testing"
)

// rule puts fields on line 3 and after.
func rule(fields ...string) string {
	return "rules:\n  - name: a\n    " + strings.Join(fields, "\n    ") + "\n"
}

func top(field string) string { return field + "\nrules: []\n" }

// Each mistake gives exactly one error, which starts as shown after the file's name.
var mistakes = []struct{ content, want string }{
	{"", "1: the file is empty"},
	{"# only a comment\n", "1: the file is empty"},
	{"- a\n", "1: needs fields"},
	{"plans: [free]\n", "1: rules: is missing"},
	{"plans: [free]\nrules:\n", "2: rules: has no value"},
	{"rules: []\n---\nrules: []\n", "2: a second YAML document"},
	{"rules: []\nRules: []\n", "2: rules: is given twice, first on line 1"},
	{"rule: []\n", `1: rule: unknown field: did you mean "rules"?`},
	{"rules:\n\t- name: a\n", "2: invalid YAML: indent with spaces"},
	{rule("limit: 1/s", "key: ip") + "   shadow: true\n  - name: b\n", "5: invalid YAML: did not find expected"},
	{rule("limit: 1/s", "match: [/a, /b", "key: ip"), "4: invalid YAML: did not find expected ',' or ']'"},
	{rule("limit:\u00a01/s", "key: ip"), "3: invalid YAML: replace the no-break space"},
	{rule("limit: *fast", "key: ip"), "3: invalid YAML: unknown anchor"},
	{"```yaml\nrules: []\n```\n", "1: invalid YAML: remove this line of Markdown"},
	{"rules: []\n# caf\xe9 au lait\n", "2: this line is not UTF-8"},
	{rule("limit: 1/s", "match: [GET /users/{id}]"), "4: invalid YAML: between [ ] or { }, put quotes"},
	{top(`admin: {listen: "127.0.0.1:1", token: ${TOKEN}}`), "1: invalid YAML: between [ ] or { }, put quotes"},
	{top("clients:\n  header: Authorization: Bearer"), `2: invalid YAML: put quotes around a value that has ": "`},
	{top("cors:\n  origins: [*]"), "2: invalid YAML: put quotes around the asterisk"},
	{top("api: {listen: ':1', token: !secret token}"), "1: YAML tags are not read"},
	{top("api: {listen: ':1', token: '${FLYBALL_UNSET}'}"), "1: api.token: the environment variable FLYBALL_UNSET is not set"},
	{top("api: {listen: ':1', token: '${FLYBALL_EMPTY}'}"), "1: api.token: the environment variable FLYBALL_EMPTY is empty"},
	{top("api: {listen: ':1', token: '${oops'}"), "1: api.token: write a variable as ${NAME}"},
	{"version: 2\nnovelty: 1\n", "1: version: is 2, but this release reads only version 1"},
	{top("version: 0"), "1: version: must be 1"},

	{"limit: 100/min\n", "1: limit: unknown field: it is part of rules, as in rules: [{name"},
	{"rules:\n  api:\n    limit: 100/min\n", `1: rules: is a list: start each rule with "- name`},
	{rule("limit: 100/s", "window: 1m"), "4: rules[0].window: unknown field: it is part of limit"},
	{rule("limit: 1/s", "match: /a", "method: POST"), "5: rules[0].method: unknown field: it is part of match"},
	{rule("limit: 1/s", "match: ANY /a"), `4: rules[0].match: "ANY" is not a method`},
	{rule("limit: 1/s", "key: X-Team"), `4: rules[0].key: "X-Team" is not a key: write header:X-Team`},
	{rule("limit: 1/s", "key: ip, client"), `4: rules[0].key: "ip, client" is not a key: to combine keys write a list`},
	{rule("limit: [1/s, 9/min]"), "3: rules[0].limit: needs a single value, or one for each plan: for several limits write several rules"},
	{rule("limit: 0.5/s"), `3: rules[0].limit: "0.5" is not a whole number: use a longer period`},
	{rule("limit: -5/min"), `3: rules[0].limit: "-5" is negative`},
	{rule("key: ip"), "2: rules[0].limit: is missing"},
	{rule("limit:"), "3: rules[0].limit: has no value"},
	{rule("limt: 5/min"), `3: rules[0].limt: unknown field: did you mean "limit"?`},
	{rule("rate: 5/min"), `3: rules[0].rate: unknown field: did you mean "limit"?`},
	{rule("limit: 5/minuet"), `3: rules[0].limit: unknown period "minuet": did you mean "minute"?`},
	{rule("limit: 5/60"), `3: rules[0].limit: the period "60" has no unit`},
	{rule("limit: 5"), `3: rules[0].limit: "5" has no period`},
	{rule("limit: [5/s, 9/min]"), "3: rules[0].limit: needs a single value"},
	{rule("limit: 1/300d", "burst: 1000"), "3: rules[0].limit: a bucket of 1000 needs over 100 years"},
	{"rules: [{limit: 1/s}]", "1: rules[0].name: is missing"},
	{"rules: [{name: a/address, limit: 1/s}]", `1: rules[0].name: "a/address" cannot be a name`},
	{rule("limit: 1/s") + "  - {name: A, limit: 1/s}", `4: rules[1].name: "A" already names the rule on line 2`},

	{rule("limit: {pro: 1/s}"), "3: rules[0].limit: has nothing for anonymous"},
	{rule("limit: {pro: 1/s}", "when: {plans: default}"), "3: rules[0].limit: has nothing for default"},
	{rule("limit: {anonymous: 1/s}") + "plans: [free, pro]", "3: rules[0].limit: has nothing for free and pro"},
	{rule("limit: {anonymous: 1/s, por: 2/s}") + "plans: [pro]", `3: rules[0].limit.por: "por" is not one of the plans: did you mean "pro"?`},
	{rule("limit: {default: 1/s, Default: 2/s}"), "3: rules[0].limit.Default: is given twice"},
	{rule("limit: 1/s", "burst: {pro: 5}"), "4: rules[0].burst: has nothing for anonymous"},
	{rule("concurrent: {pro: 5}"), "3: rules[0].concurrent: has nothing for anonymous"},
	{rule("limit: 1/s", "when: {plans: [gold]}") + "plans: [pro]", `4: rules[0].when.plans[0]: "gold" is not one of the plans`},
	{top("plans: [pro, Pro]"), `1: plans[1]: "pro" and "Pro" are the same plan`},

	{rule("limit: 1/s", "algorithm: slidng_log", "burst: 2"), `4: rules[0].algorithm: "slidng_log" is unknown: did you mean "sliding_log"?`},
	{rule("limit: 1/s", "prefetch: true", "algorithm: sliding_log"), "4: rules[0].prefetch: does not go with sliding_log"},
	{rule("limit: 1/s", "prefetch: true", "algorithm: leaky_bucket"), "4: rules[0].prefetch: does not go with leaky_bucket"},
	{rule("concurrent: 2", "prefetch: true"), "4: rules[0].prefetch: does not go with a concurrency limit"},
	{rule("limit: 1/s", "burst: 0"), "4: rules[0].burst: must be at least 1"},
	{rule("limit: 1/s", "burst: 2", "algorithm: fixed_window"), "4: rules[0].burst: applies only to token_bucket"},
	{rule("limit: 1/s", "queue: 2"), "4: rules[0].queue: applies only to a leaky bucket"},
	{rule("limit: 1/s", "algorithm: leaky_bucket", "count: 401"), "5: rules[0].count: does not go with leaky_bucket"},
	{rule("limit: 1/s", "algorithm: leaky_bucket", "settle: bytes"), "5: rules[0].settle: does not go with leaky_bucket"},
	{rule("limit: 9/day", "algorithm: sliding_log"), "3: rules[0].limit: day, week and month make a calendar quota"},
	{rule("limit: 9/month", "burst: 2"), "4: rules[0].burst: day, week and month make a calendar quota"},
	{rule("limit: 1/s", "concurrent: 2"), "3: rules[0].limit: does not go with concurrent"},
	{rule("concurrent: 2", "settle: bytes"), "4: rules[0].settle: does not apply to a concurrent rule"},

	{rule("limit: 1/s", "match: []"), "4: rules[0].match: is empty"},
	{rule("limit: 1/s", "match:", "  - /a", "  - /api/*"), "6: rules[0].match[1]: * is not a wildcard"},
	{rule("limit: 1/s", "key: [header: X-Team]"), "4: rules[0].key[0]: needs a single value: if it has a colon, put no space"},
	{rule("limit: 1/s", "key: query"), "4: rules[0].key: query needs a name"},
	{rule("limit: 1/s", "key: [ip, global]"), "4: rules[0].key[1]: global is one allowance"},
	{rule("limit: 1/s", "key: [ip, IP]"), "4: rules[0].key[1]: is given twice"},
	{rule("limit: 1/s", "key: path:id", "match: /users/{name}"), `4: rules[0].key: "path:id" names a wildcard that no route`},
	{rule("limit: 1/s", "key: ip", "per_address: 5"), "5: rules[0].per_address: adds nothing"},
	{rule("limit: 1/s", "key: body:user", "ban: {after: 3, for: 1m}"), "5: rules[0].ban: needs ip or client"},
	{rule("limit: 1/s", "ban: {after: 3}"), "4: rules[0].ban.for: is missing"},
	{rule("limit: 1/s", "ban: {after: 0, for: 1m}"), "4: rules[0].ban.after: must be at least 1"},
	{rule("limit: 1/s", "ban: {after: 3, for: 15}"), `4: rules[0].ban.for: "15" has no unit`},
	{rule("limit: 1/s", "count: [401, 4011]"), `4: rules[0].count[1]: "4011" is not a status`},
	{rule("limit: 1/s", "count: []"), "4: rules[0].count: is empty"},
	{rule("limit: 1/s", "cost: {pro: 5}"), "4: rules[0].cost.pro: the route has no path"},
	{rule("limit: 1/s", "cost: {GET /a: 5, GET  /a: 6}"), "4: rules[0].cost.GET  /a: is given twice"},
	{rule("limit: 1/s", "when: {headers: {X-A: a, x-a: b}}"), "4: rules[0].when.headers.x-a: is given twice"},
	{rule("limit: 1/s", "at: gateway"), `4: rules[0].at: "gateway" is unknown: use edge or app`},

	{top("api: {listen: ':1'}"), "1: api.token: is needed off loopback"},
	{top("admin: {listen: '0.0.0.0:1', token: None}"), "1: admin.token: is needed off loopback"},
	{top("admin: {listen: 'localhost:1'}\napi: {listen: 'localhost:1'}"), "1: admin.listen: is also the address of api"},
	{top("store: redis"), "1: store: write memory"},
	{top("store: {redis: 'localhost:6379'}"), "1: store.redis: needs a URL"},
	{top("store: {redis: 'redis://r', file: f}"), "1: store.file: does not go with redis"},
	{top("store: {timeout: 1s}"), "1: store: prefix, timeout, on_failure and instances apply only to Redis"},
	{top("headers: [none, ietf]"), "1: headers: none does not go with"},
	{top("block: [10.0.0.0/33]"), `1: block[0]: "10.0.0.0/33" is not an address`},
	{top("timezone: Local"), "1: timezone: name the zone"},
	{top("cors: {origins: app.example}"), `1: cors.origins: "app.example" is not an origin`},
	{top("cors: {origins: '*', credentials: true}"), "1: cors.origins: * does not go with credentials"},
	{top("clients: {lookup: {url: 'ftp://k'}}"), "1: clients.lookup.url: needs an http or https URL"},
	{top("clients: {jwt: {issuer: i}}"), "1: clients.jwt: needs exactly one of"},
	{top("clients: {jwt: {secret: short}}"), "1: clients.jwt.secret: is under 32 bytes"},
	{top("clients: {jwt: {jwks_url: 'https://i/k', issuer: i}}"), "1: clients.jwt.audience: is needed"},
	{top("clients: {jwt: {key_file: k, algorithms: [HS256]}}"), `1: clients.jwt.algorithms[0]: "HS256" is unknown`},
	{top("clients: {jwt: {key_file: k, algorithms: none}}"), `1: clients.jwt.algorithms: "none" is unknown`},
}

func TestMistakes(t *testing.T) {
	t.Setenv("FLYBALL_EMPTY", "")
	for _, c := range mistakes {
		_, err := Parse("p.yaml", []byte(c.content))
		if got := fmt.Sprint(err); !strings.HasPrefix(got, "p.yaml:"+c.want) || strings.Contains(got, "\n") {
			t.Errorf("%s\n got: %s\nwant: p.yaml:%s", c.content, got, c.want)
		}
	}
}

func TestWarnings(t *testing.T) {
	const api, gateway = "api: {listen: 'localhost:1'}", "gateway: {listen: ':1', upstream: 'http://u'}"
	for content, want := range map[string]string{
		rule("limit: 1/s", "key: body:u", "count: 401", "settle: bytes") + api: "a body key, count and settle cannot work",
		rule("concurrent: 1") + api:                       "concurrent cannot work",
		rule("concurrent: 1", "at: app") + api:            "",
		rule("concurrent: 1") + gateway:                   "",
		rule("limit: 1/s", "at: edge"):                    "nothing enforces the rule",
		rule("limit: 1/s", "key: claim:o") + gateway:      "no clients.jwt",
		rule("limit: 1/s", "key: attr:org") + gateway:     "no clients.file or lookup",
		rule("limit: 10/s", "cost: {/a: 11}"):             "a request that costs 11 is always refused",
		rule("limit: 10/s", "cost: {/a: 10}"):             "",
		rule("limit: 1/s", "match: PSOT /a"):              `did you mean "POST"?`,
		rule("limit: {default: 1/s, pro: 2/s}") + gateway: "names the plan pro, but there is no clients section",
		rule("limit: {default: 1/s, pro: 2/s}"):           "",
		top("trusted_proxies: 0.0.0.0/0"):                 "any caller can choose its own address",
	} {
		warnings := mustParse(t, content).Warnings
		if got := fmt.Sprint(warnings); !strings.Contains(got, want) || len(warnings) != min(len(want), 1) {
			t.Errorf("%s\n got: %s\nwant: %s", content, got, want)
		}
	}
}

func TestPerAddressDefault(t *testing.T) {
	for key, want := range map[string]Multiple{
		"header:X-A": 10, "[query:a, cookie:b]": 10, "[header:X-A, ip]": Off, "[client, header:X-A]": Off, "client": Off, "body:user": Off,
	} {
		if got := mustParse(t, rule("limit: 1/s", "key: "+key)).Rules[0].PerAddress; got != want {
			t.Errorf("%s: got %d, want %d", key, got, want)
		}
	}
}
