-- Takes a batch of calls through their meters, in order. wire.go describes the arguments and the reply.

local HEADER, HEADER_SIZE, SHAPE, SHAPE_SIZE, CHARGE = '<ddddH', 34, '<Bddddd', 41, '<HHBBdd'
local STATE, STATE_SIZE, REPORT = '<dddd', 32, '<Bdddddd'
local ENFORCE, SHADOW, CHECK, FORCE, CREDIT, UNPAID, RENEW = 0, 1, 2, 3, 4, 5, 6
local CLOSED, FORGET = 0, 255
local MOST_WORK = 1500

local keys, settings, charges = KEYS, ARGV[1], ARGV[2]
local now, earliest, deadline, lease, plain = unpack_from(HEADER, settings)
local spare_seconds = 86400 -- a replaced clock says nothing of real time
if now == 0 then
  local time = call('TIME')
  now, spare_seconds = time[1] * 1e6 + time[2], 0
  if now < earliest or now > deadline then return pack('<dH', now, 0) end
end

local function stateless(kind)
  local function nothing() end
  return {
    load = function(m) if kind == FORGET then call('DEL', m.key) end end,
    advance = function(m) m.free = -1 end,
    spend = nothing, credit = nothing, renew = nothing,
    report = function() return 0, 0, 0, 0, 0 end,
  }
end

local shapes, steps_by_kind = {}, {}
for position = HEADER_SIZE + 1, #settings, SHAPE_SIZE do
  local kind, rate, capacity, period, first_end, second_end = unpack_from(SHAPE, settings, position)
  local steps = steps_by_kind[kind] or (kind == CLOSED or kind == FORGET) and stateless(kind) or steps_of(kind)
  steps_by_kind[kind] = steps
  shapes[#shapes + 1] = {
    steps = steps, rate = rate, capacity = capacity, period = period, first_end = first_end, second_end = second_end, lease = lease,
  }
end

-- The reply starts as the stored states of the plain keys, and the reports on the others follow.
local reply = plain > 0 and call('MGET', unpack(keys, 1, plain)) or {}
local replied, meters = plain, {}
local NEW = '\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0'
for k = 1, plain do
  local state = reply[k]
  if not state or #state ~= STATE_SIZE then reply[k] = NEW end
end

local function open(k, shape)
  local m, stored_rate
  if k <= plain then
    local at, a, b
    at, a, b, stored_rate = unpack_from(STATE, reply[k])
    m = { shape = shape, at = at, a = a, b = b, free = 0, changed = false, outdated = stored_rate ~= shape.rate and at > 0 }
  else
    m = { shape = shape, at = 0, a = 0, free = 0, changed = false, key = keys[k] }
    shape.steps.load(m)
  end
  local at = m.at > now and m.at or now
  shape.steps.advance(m, at, stored_rate)
  m.at, meters[k] = at, m
  return m
end

local function judge(m, mode, cost, detail)
  local steps = m.shape.steps
  if mode == CREDIT then return true end
  if mode == RENEW then return steps.renew(m, cost, detail) end
  return cost <= m.free and (not steps.queues or steps.queues(m, detail - (m.at - now)))
end

local function commit(m, mode, cost, detail, fits, admitted)
  local steps = m.shape.steps
  if cost > 0 and (mode <= SHADOW and fits and admitted or mode == FORCE) then
    steps.spend(m, cost < MAX_SPENT and cost or MAX_SPENT, detail)
    m.changed = true
  elseif cost > 0 and mode == CREDIT then
    steps.credit(m, cost, detail)
    m.changed = true
  elseif m.outdated and mode ~= CHECK then
    m.changed = true
  end
  if steps.report then
    replied = replied + 1
    reply[replied] = pack(REPORT, fits and 1 or 0, m.at, steps.report(m, not fits and cost or nil))
  end
end

local position, size, done, verdicts = 1, #charges, 0, nil
while position <= size and work < MOST_WORK do
  local k, s, mode, others, cost, detail, after = unpack_from(CHARGE, charges, position)
  if others == 0 then
    local m = meters[k] or open(k, shapes[s])
    commit(m, mode, cost, detail, judge(m, mode, cost, detail), true)
  else
    local admitted, _ = true, nil
    verdicts, after = verdicts or {}, position
    for i = 0, others do
      k, s, mode, _, cost, detail, after = unpack_from(CHARGE, charges, after)
      verdicts[i] = judge(meters[k] or open(k, shapes[s]), mode, cost, detail)
      admitted = admitted and (verdicts[i] or mode == SHADOW)
    end
    for i = 0, others do
      k, s, mode, _, cost, detail, position = unpack_from(CHARGE, charges, position)
      commit(meters[k], mode, cost, detail, verdicts[i], admitted)
    end
  end
  position, done = after, done + 1
end

-- Redis is slow to turn a number into an argument, so TTLs are whole seconds, formatted once each.
local ttls = {}
for k = 1, #keys do
  local m = meters[k]
  local steps = m and m.changed and m.shape.steps
  if steps and steps.lifetime then
    local lifetime = steps.lifetime(m)
    if lifetime > 0 then
      local seconds = (lifetime + (m.at - now)) / 1e6 + 1.1 + spare_seconds
      seconds = seconds - seconds % 1
      local ttl = ttls[seconds]
      if not ttl then
        ttl = format('%d', seconds)
        ttls[seconds] = ttl
      end
      if k <= plain then
        call('SET', keys[k], pack(STATE, m.at, m.a, m.b, m.shape.rate), 'EX', ttl)
      else
        steps.save(m, ttl)
      end
    else
      call('DEL', keys[k])
    end
  end
end

return pack('<dH', now, done) .. table.concat(reply)
