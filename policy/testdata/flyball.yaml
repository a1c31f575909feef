plans: [anonymous, free, pro]
rules:
  - name: api
    match: [/v1/]
    limit: {anonymous: 1/min, free: 2/min, pro: 1000/min}
