-- Arguments: method, body, the placeholder for a key, the number of keys, the first key.
local head, tail, keys, key

function init(args)
  local template = wrk.format(args[1], nil, nil, args[2] ~= "" and args[2] or nil)
  head, tail = template:match("^(.-)" .. args[3] .. "(.*)$")
  head, keys, key = head or template, tonumber(args[4]), tonumber(args[5])
end

function request()
  key = (key + 1) % keys
  return tail and head .. (10000000 + key) .. tail or head
end

function done(summary, latency)
  local errors = summary.errors
  print(string.format('summary {"Requests":%d,"Refused":%d,"Broken":%d,"Elapsed":%d000,"P99":%.0f}', summary.requests, errors.status,
    errors.connect + errors.read + errors.write + errors.timeout, summary.duration, latency:percentile(99) * 1000))
end
