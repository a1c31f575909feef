-- Takes allowance ahead of time, and gives it back. exchange.go describes the arguments, the reply and the ledger.
--
-- What instances hold is spent in the key's state, so every other script, of any release, leaves it alone. A bucket
-- would refill meanwhile, and could then admit its whole burst beside the stocks. So it is set to
--
--   max(what is really spent, what it refills until the last stock ends) + all stocks
--
-- and the ledger keeps what is really spent.

local TOKEN_BUCKET, FIXED_WINDOW, SLIDING_COUNTER, BAN = 1, 3, 4, 7
local HEADER_SIZE, ROW_SIZE, MOST_ROWS, DAY = 48, 40, 256, 86400e6
local LONGEST_TERM, QUARTER_HOUR = 1e6, 900e6
local floor, min, max, sub = math.floor, math.min, math.max, string.sub

full = full == 1
if full then redis.pcall('ZREM', keys[1], '') end -- Stocks go back at maxmemory too.

local kind, steps_by_kind = 0, {}

-- Returns what a bucket refills from at until then, rounded up.
local function refill_until(time)
  if kind ~= TOKEN_BUCKET or time <= at then return 0 end
  local whole, part = mul_div(time - at, rate, period)
  return part > 0 and whole + 1 or whole
end

-- Returns until when a stock that has ended can go back. After that, all of it counts as spent.
local function returnable_until(ends, units)
  local lasts = kind == TOKEN_BUCKET and units * period / rate or period > 0 and 2 * period or DAY
  return ends + min(max(lasts, 1e6), DAY)
end

-- Reports whether a quota's window is the one that a stock was taken from, with its end moved by a billing cycle.
-- A window lasts whole quarter hours, so its end tells the latest time at which it can have started.
local function has_moved(its_window, ends)
  local latest_start = at - (at - b) % QUARTER_HOUR
  return period <= 0 and its_window > at and latest_start < ends - LONGEST_TERM
end

-- Returns what a bucket has really spent, once so many more units count. Charges since the ledger was
-- written, and those units, count from now, which is never too early.
local function really_spent(ledger, units)
  local stored_at, stored_a, stored_b = at, a, b
  local whole, part = a + units, b
  if ledger ~= '' then
    local since, its_rate, set_a, set_b, real_a, real_b = unpack_from('<dddddd', ledger)
    at, a, b = min(since, stored_at), set_a, set_b
    steps.advance(stored_at, max(rate, its_rate))
    whole, part, a, b = whole - a, part - b, real_a, real_b
    steps.advance(stored_at, max(rate, its_rate))
    whole, part = whole + a, part + b
    at, a, b = stored_at, stored_a, stored_b
  end
  whole, part = whole + floor(part / period), part % period
  if whole < 0 then return 0, 0 end
  if whole > a or whole == a and part > b then return a, b end
  return whole, part
end

local function exchange(k, resets, id, used, ceiling, wanted, term)
  local stored = call('MGET', keys[k], keys[plain + k])
  local state, ledger, stored_rate, kept = stored[1], stored[2] or '', 0, 0
  if #ledger < HEADER_SIZE or (#ledger - HEADER_SIZE) % ROW_SIZE ~= 0 then ledger = '' end
  at, a, b, own = 0, 0, 0, 0
  if state and #state == 40 then at, a, b, stored_rate, kept = unpack_from('<ddddd', state) end

  -- An instance that gives a stock back may not know the key's latest rate or billing cycle, and leaves both alone.
  local outdated = stored_rate > 0 and stored_rate ~= rate
  local takes = wanted > 0 and not outdated and not full and at - now <= MAX_LAG
  if outdated then rate = stored_rate end
  if period < 0 and not takes then period = 0 end
  local latest = max(at, now)
  steps.advance(latest, stored_rate)
  at = latest
  if kind == BAN then
    return pack('<BBddddddddd', takes and free > 0 and 1 or 0, 0, 0, now + term, 0, at, a, b, 0, a, b)
  end

  local window = kind == FIXED_WINDOW and b or kind == SLIDING_COUNTER and at - at % period + period or 0
  local rows, keep_until, last_end = {}, 0, 0
  local holders, held, lapsed, spent = 1, 0, 0, 0
  local my_end, my_window
  for position = HEADER_SIZE + 1, #ledger, ROW_SIZE do
    local its_id, reported, its_ceiling, ends, its_window = unpack_from('<ddddd', ledger, position)
    local units = its_ceiling - reported
    local is_live, returnable = ends > at, returnable_until(ends, units)
    if its_id == id then
      my_end, my_window, spent = ends, its_window, spent + used - reported
      if kind == SLIDING_COUNTER then
        steps.credit(its_ceiling - ceiling, its_window - 1)
      elseif kind == FIXED_WINDOW and (its_window == window or has_moved(its_window, ends)) then
        steps.credit(its_ceiling - ceiling, 0)
      end
    elseif at > returnable or ends > at + MAX_LAG or not is_live and (resets or #ledger > MOST_ROWS * ROW_SIZE) then
      spent = spent + units
    else
      rows[#rows + 1], keep_until = sub(ledger, position, position + ROW_SIZE - 1), max(keep_until, returnable)
      if is_live then
        holders, held, last_end = holders + 1, held + units, max(last_end, ends)
      else
        lapsed = lapsed + units
      end
    end
  end
  if my_end then takes = takes and my_window == window else takes = takes and ceiling == 0 end
  local mine = my_end and ceiling - used or 0

  local real_a, real_b
  if kind == TOKEN_BUCKET then
    real_a, real_b = really_spent(ledger, spent)
    if resets then
      real_a, real_b = 0, 0
    elseif held == 0 and lapsed > 0 and real_a + lapsed > a then -- The bucket has begun to refill the ended stocks.
      rows, lapsed, real_a, real_b = {}, 0, a, b
    end
  elseif resets then
    a, b = held, kind == FIXED_WINDOW and b or 0
  end

  local ends = window > 0 and min(now + term, window) or now + term
  local refill = refill_until(max(ends, last_end))
  local most = floor(capacity / 4) - refill
  local share = floor(most / (holders + 1))
  if takes then
    if kind == TOKEN_BUCKET then free = capacity - max(real_a + min(real_b, 1), refill) - held - lapsed - mine end
    local room = min(floor(free - capacity / 2), most - held - mine)
    local more = min(room, max(min(wanted, share) - mine, 0))
    takes = more >= 0 and mine + more > 0
    if takes then
      mine, ceiling, my_end, my_window = mine + more, ceiling + more, ends, window
      if kind ~= TOKEN_BUCKET then steps.spend(more) end
    end
  end
  if mine > 0 then
    rows[#rows + 1] = pack('<ddddd', id, used, ceiling, my_end, my_window)
    keep_until, last_end = max(keep_until, returnable_until(my_end, mine)), max(last_end, my_end)
  end

  if kind == TOKEN_BUCKET then
    local whole, part = real_a, real_b
    refill = refill_until(last_end)
    if whole < refill then whole, part = refill, 0 end
    whole = whole + held + lapsed + mine
    if takes or whole < a or whole == a and part < b then a, b = whole, part end
  else
    real_a, real_b = max(a - held - mine, 0), b
  end
  if #rows > 0 then
    local seconds = format('%d', floor((keep_until - now) / 1e6) + (replaced_clock and 86402 or 2))
    call('SET', keys[plain + k], pack('<dddddd', at, rate, a, b, real_a, real_b) .. table.concat(rows), 'EX', seconds)
  elseif ledger ~= '' then
    call('DEL', keys[plain + k])
  end
  if takes or resets or ledger ~= '' then save(k, kept) end
  return pack('<BBddddddddd', takes and 1 or 0, outdated and 1 or 0, ceiling, ends, share, at, a, b, own, real_a, real_b)
end

local reply, position = { pack('<dH', now, plain) }, 1
for k = 1, plain do
  local shape, resets, id, used, ceiling, wanted, term, after = unpack_from('<HBddddd', charges, position)
  kind, rate, capacity, period, first_end, second_end = unpack_from('<Bddddd', settings, shape)
  steps = steps_by_kind[kind] or steps_of(kind)
  steps_by_kind[kind], position = steps, after
  reply[k + 1] = exchange(k, resets == 1, id, used, ceiling, wanted, term)
end
return table.concat(reply)
