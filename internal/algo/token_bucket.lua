local function spend(m, cost)
  local shape, a = m.shape, m.a + cost
  local free = shape.capacity - a - (m.b > 0 and 1 or 0)
  if free < 0 then
    local most = math.min(mul_div(shape.rate, 36525 * 86400e6, shape.period), MAX_SPENT)
    if a >= most then a, m.b, free = most, 0, shape.capacity - most end
  end
  m.a, m.free = a, free
end

return {
  advance = function(m, now, stored_rate)
    local a, b = m.a, m.b
    if a > 0 or b > 0 then
      local period = m.shape.period
      local whole, part = mul_div(now - m.at, stored_rate, period)
      a, b = a - whole, b - part
      if b < 0 then a, b = a - 1, b + period end
      if a < 0 then a, b = 0, 0 end
      m.a, m.b = a, b
    end
    spend(m, 0)
  end,

  spend = spend,

  credit = function(m, cost)
    if cost > m.a then m.a, m.b, cost = 0, 0, 0 end
    spend(m, -cost)
  end,

  lifetime = function(m)
    local shape = m.shape
    return (m.a * shape.period + m.b) / shape.rate
  end,
}
