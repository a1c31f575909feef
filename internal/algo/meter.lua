-- The Lua twins judge and update, and leave every other figure to Go. A meter m has the fields at,
-- a, b and free of its Go twin, and a shape. The file of each kind returns its steps:
--
--   advance(m, now, stored_rate)   brings the state to now, and sets m.free; m.at is still the old time
--   spend(m, cost, detail)         detail is the one number more that the kind needs; its file says which
--   credit(m, cost, detail)
--   lifetime(m)                    microseconds from m.at, at least, until the state equals a new key's
--   queues(m, detail)              optional: whether a cost within m.free may wait its turn
--
-- A kind whose state is more than three numbers keeps it itself, under m.key, with these too:
--
--   load(m)
--   save(m, ttl)
--   report(m, cost)                what is spent, then two log entries; cost is nil if the charge fitted
--
-- Numbers are doubles, so every integer here stays below 2^53.

local call, pack, unpack_from, format = redis.call, struct.pack, struct.unpack, string.format

local MAX_SPENT = 1e15

-- Roughly the microseconds that steps of no fixed cost have taken.
local work = 0

-- Returns the quotient and remainder of a*b / d, for d below 2^46. A quotient past 2^53 is not exact.
local function mul_div(a, b, d)
  local product = a * b
  if product < 2^52 then
    local remainder = product % d
    return (product - remainder) / d, remainder
  end
  local low = a % d
  local high, quotient, remainder, place = (a - low) / d * b, 0, 0, 2^50
  while place >= 1 do -- long multiplication, five bits of b at a time
    local rest = b % place
    local sum = remainder * 32 + low * ((b - rest) / place)
    remainder = sum % d
    quotient, b, place = quotient * 32 + (sum - remainder) / d, rest, place / 32
  end
  return high + quotient, remainder
end

local function add_to_count(m, n)
  local count = m.a + n
  if count < 0 then count = 0 elseif count > MAX_SPENT then count = MAX_SPENT end
  m.a, m.free = count, m.free - (count - m.a)
end
