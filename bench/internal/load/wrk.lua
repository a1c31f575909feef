-- Arguments: method, the file of the body, the placeholder for a key, the number of keys, the first key.
local head, tail, keys, key

function init(args)
  local body = io.open(args[2]):read("*a")
  wrk.method, wrk.body = args[1], body ~= "" and body or nil
  head, tail = wrk.format():match("^(.-)" .. args[3] .. "(.*)$")
  keys, key = tonumber(args[4]), tonumber(args[5])
  if not head then
    request = nil -- wrk then repeats one request, and leaves more of the CPU to the server
  end
end

function request()
  key = (key + 1) % keys
  return head .. (10000000 + key) .. tail
end

function done(summary, latency)
  local errors = summary.errors
  print(string.format('summary {"Requests":%d,"Refused":%d,"Broken":%d,"Elapsed":%d000,"P99":%.0f}', summary.requests, errors.status,
    errors.connect + errors.read + errors.write + errors.timeout, summary.duration, latency:percentile(99) * 1000))
end
