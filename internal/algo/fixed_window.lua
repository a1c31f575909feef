-- A calendar quota has no period. Lua knows no zones, so its shape brings the ends of two windows.
-- The detail of a credit is the end of the window that was charged, or 0.

return {
  advance = function(m, now)
    local shape = m.shape
    if now >= m.b then
      local period = shape.period
      m.a = 0
      m.b = period > 0 and now - now % period + period or now < shape.first_end and shape.first_end or shape.second_end
    end
    m.free = shape.capacity - m.a
  end,

  spend = add_to_count,

  credit = function(m, cost, charged_until)
    if charged_until == 0 or charged_until >= m.b then add_to_count(m, -cost) end
  end,

  lifetime = function(m)
    return m.a > 0 and m.b - m.at or 0
  end,
}
