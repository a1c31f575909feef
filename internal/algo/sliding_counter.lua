-- The detail of a credit is when its cost was charged, or 0.

local function advance(m, now)
  local period = m.shape.period
  local elapsed = now % period
  if m.at < now - elapsed then
    m.a, m.b = 0, m.at < now - elapsed - period and 0 or m.a
  end
  local free = m.shape.capacity - m.a
  if m.b > 0 then
    local carried, part = mul_div(m.b, period - elapsed, period)
    free = free - carried - (part > 0 and 1 or 0)
  end
  m.free = free
end

return {
  advance = advance,

  spend = add_to_count,

  credit = function(m, cost, charged_at)
    local start = m.at - m.at % m.shape.period
    if charged_at == 0 or charged_at >= start then
      m.a = math.max(m.a - cost, 0)
    elseif charged_at >= start - m.shape.period then
      m.b = math.max(m.b - cost, 0)
    end
    advance(m, m.at)
  end,

  lifetime = function(m)
    local period = m.shape.period
    local left = period - m.at % period
    return m.a > 0 and left + period or m.b > 0 and left or 0
  end,
}
