-- The detail is the longest delay that the caller accepts, less how far its clock is behind m.at.

local steps = steps_of(1)

function steps.queues(m, max_delay)
  local shape = m.shape
  if m.free >= shape.capacity then return true end
  if max_delay <= 0 then return false end
  local whole, part = mul_div(max_delay, shape.rate, shape.period)
  return whole > m.a or whole == m.a and part >= m.b
end

return steps
