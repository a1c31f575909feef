gateway: {listen: ":8080", upstream: "http://127.0.0.1:9000"}
store: {redis: "redis://127.0.0.1:6379"}
trusted_proxies: [10.0.0.0/8]
skip: [GET /healthz]
plans: [anonymous, free, pro, internal]
clients: {file: clients.yaml}

rules:
  - name: api
    match: [/v1/]
    limit: {anonymous: 10/hour, free: 40/hour, pro: 100/hour, internal: unlimited}
    algorithm: sliding_log
    cost: {POST /v1/search: 5}

  - name: organisation
    match: [/v1/]
    when: {plans: [pro]}
    key: attr:org
    limit: 150/hour
    algorithm: sliding_log

  - name: exports
    at: app
    match: [POST /v1/exports]
    limit: {anonymous: 0/hour, free: 2/hour, pro: 10/hour, internal: unlimited}
    algorithm: sliding_log
