# Frozen: 0.1.0 wrote the state beside this file under this policy. The test adds the store.
gateway: {listen: "127.0.0.1:0", upstream: "${UPSTREAM}"}
api: {listen: "127.0.0.1:0"}
envoy: {listen: "127.0.0.1:0", config: envoy.yaml}
admin: {listen: "127.0.0.1:0", hosts: [flyball.internal]}
trusted_proxies: [127.0.0.1]
plans: [anonymous, pro]
clients:
  file: clients.yaml
  jwt: {secret: a-secret-of-at-least-thirty-two-bytes}
rules:
  - {name: client, match: /client, limit: 10/300d}
  - {name: leaky, match: /leaky, limit: 1/300d, algorithm: leaky_bucket, queue: 0}
  - {name: window, match: /window, limit: 10/300d, algorithm: fixed_window}
  - {name: counter, match: /counter, limit: 10/300d, algorithm: sliding_counter}
  - {name: log, match: /log, limit: 10/300d, algorithm: sliding_log}
  - {name: day, match: /day, limit: 10/day}
  - {name: week, match: /week, limit: 10/week, timezone: Asia/Tokyo}
  - {name: month, match: /month, limit: {anonymous: 10/month, pro: 100/month}, timezone: America/New_York}
  - {name: hour, match: /hour, limit: 10/hour, algorithm: sliding_log}
  - {name: ip, match: /ip, key: ip, limit: 10/300d}
  - {name: global, match: /global, key: global, limit: 10/300d}
  - {name: attr, match: /attr, key: "attr:org", limit: 10/300d}
  - {name: claim, match: /claim, key: "claim:org.id", limit: 10/300d}
  - {name: header, match: /header, key: "header:X-Team", limit: 10/300d}
  - {name: query, match: /query, key: "query:team", limit: 10/300d}
  - {name: cookie, match: /cookie, key: "cookie:team", limit: 10/300d}
  - {name: path, match: "/path/{team}", key: "path:team", limit: 10/300d}
  - {name: body, match: /body, key: "body:username", limit: 10/300d}
  - {name: pair, match: /pair, key: [client, ip, "header:X-Team"], limit: 10/300d}
  - {name: crowd, match: /crowd, key: "header:X-Team", per_address: 2, limit: 2/300d}
  - {name: settled, match: /settled, limit: 100/month, cost: 1, settle: "header:X-Units"}
  - {name: login, match: /login, key: ip, limit: 1/300d, ban: {after: 3, for: 2m}}
  - {name: busy, match: /busy, concurrent: 1}
  - {name: checked, match: /checked, limit: 100/month}
