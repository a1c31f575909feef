-- The places lie in a sorted set of leases, each scored by its end. The member "total" has minus
-- their sum as its score, which keeps it apart. The detail is the number of the lease, or 0.

local LEASE, MOST_DROPPED = '<dd', 500

local function name_of(lease, cost)
  return pack(LEASE, lease, math.min(cost, MAX_SPENT))
end

local function cost_of(name)
  return (unpack_from('<d', name, 9))
end

local function end_of_lease(m)
  return m.shape.lease > 0 and format('%d', m.at + m.shape.lease) or '+inf'
end

local function take_back_newest(m, cost)
  while cost > 0 and m.a > 0 do
    local newest = call('ZPOPMAX', m.key)
    local lease, held = unpack_from(LEASE, newest[1])
    if held > cost then call('ZADD', m.key, newest[2], name_of(lease, held - cost)) end
    add_to_count(m, -math.min(held, cost))
    cost, work = cost - held, work + 3
  end
end

return {
  load = function(m)
    m.a, work = 0 - (call('ZSCORE', m.key, 'total') or 0), work + 6
  end,

  advance = function(m, now)
    m.free = m.shape.capacity - m.a
    if m.a == 0 then return end
    local ended = call('ZRANGEBYSCORE', m.key, '0', format('%d', now), 'LIMIT', '0', format('%d', MOST_DROPPED))
    if #ended == 0 then return end
    call('ZREM', m.key, unpack(ended))
    for _, name in ipairs(ended) do add_to_count(m, -cost_of(name)) end
    m.changed, work = true, work + 2 * #ended
  end,

  spend = function(m, cost, lease)
    call('ZADD', m.key, end_of_lease(m), name_of(lease, cost))
    add_to_count(m, cost)
    work = work + 3
  end,

  credit = function(m, cost, lease)
    if lease == 0 then
      take_back_newest(m, cost)
    elseif call('ZREM', m.key, name_of(lease, cost)) == 1 then
      add_to_count(m, -cost)
    end
  end,

  -- Reports whether the lease was still held.
  renew = function(m, cost, lease)
    local name = name_of(lease, cost)
    if not call('ZSCORE', m.key, name) then return false end
    call('ZADD', m.key, end_of_lease(m), name)
    m.changed, work = true, work + 4
    return true
  end,

  lifetime = function(m)
    return m.a > 0 and m.shape.lease + 1 or 0
  end,

  save = function(m, ttl)
    call('ZADD', m.key, format('%d', -m.a), 'total')
    call('EXPIRE', m.key, ttl)
  end,

  report = function(m)
    return m.a, 0, 0, 0, 0
  end,
}
