gateway: {listen: ":8080", upstream: "http://127.0.0.1:9000"}
trusted_proxies: [10.0.0.0/8]

rules:
  - name: failures-per-account # many addresses against one account
    match: [POST /login]
    key: body:username
    limit: 10/hour
    algorithm: sliding_log
    count: [401, 403]

  - name: failures-per-address # one address against many accounts
    match: [POST /login]
    key: ip
    limit: 5/min
    algorithm: sliding_log
    count: [401, 403]
    ban: {after: 10, for: 15m}
