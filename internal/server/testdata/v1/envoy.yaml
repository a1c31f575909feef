# Frozen.
domain: shop
descriptors:
  - {key: user, rate_limit: {unit: year, requests_per_unit: 10}}
  - {key: bucket, rate_limit: {unit: day, requests_per_unit: 1, algorithm: token_bucket, burst: 10}}
  - {key: file, value: "a/*", share_threshold: true, rate_limit: {unit: day, unit_multiplier: 30, requests_per_unit: 10, algorithm: sliding_log}}
  - key: org
    descriptors:
      - {key: team, rate_limit: {unit: month, requests_per_unit: 10}}
