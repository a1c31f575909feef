return {
  advance = function(m, now)
    m.free = now < m.b and -1 or 1 / 0
  end,

  spend = function(m, length)
    if m.at >= m.b then m.b, m.free = m.at + length, -1 end
  end,

  credit = function() end,

  lifetime = function(m)
    return m.b - m.at
  end,
}
