-- A log is one string: a header, then entries of a time and a running total, which wraps. It is read
-- a page at a time, so a long log costs little more than a short one. Entries count from 0:
--
--   m.first, m.count    the first live entry, and the one after the last
--   m.base, m.total     the running total before the first live entry, and after the last
--   m.newest            the time of the last entry
--   m.clean, m.tail     the entries before m.clean are as Redis has them; m.tail holds the rest
--   m.page              what was read last; entry m.page_from lies at its byte m.page_skip
--
-- The detail of a credit is when its cost was charged, or 0.

local HEADER, HEADER_SIZE, ENTRY, ENTRY_SIZE = '<dddd', 32, '<dd', 16
local PAGE, WRAP, EXACT_ENTRIES, MERGE_SLICES = 16, 2^52, 10000, 1000
local FIRST_PAGE_END = '287' -- the last byte of the header and PAGE entries
local sub = string.sub

local function read(m, from, to)
  work = work + 2 + (to - from) / 20
  return call('GETRANGE', m.key, format('%d', HEADER_SIZE + from * ENTRY_SIZE), format('%d', HEADER_SIZE + to * ENTRY_SIZE - 1))
end

local function entry(m, i)
  if i >= m.clean then return unpack_from(ENTRY, m.tail, (i - m.clean) * ENTRY_SIZE + 1) end
  if i < m.page_from or i >= m.page_from + PAGE then
    m.page, m.page_from, m.page_skip = read(m, i, i + PAGE), i, 0
  end
  return unpack_from(ENTRY, m.page, m.page_skip + (i - m.page_from) * ENTRY_SIZE + 1)
end

-- Returns the bytes of the entries from i on.
local function entries_from(m, i)
  local clean, page_from, skip = m.clean, m.page_from, m.page_skip
  if i >= clean then return sub(m.tail, (i - clean) * ENTRY_SIZE + 1) end
  if i < page_from or clean > page_from + PAGE then return read(m, i, clean) .. m.tail end
  return sub(m.page, skip + (i - page_from) * ENTRY_SIZE + 1, skip + (clean - page_from) * ENTRY_SIZE) .. m.tail
end

local function total_before(m, i)
  if i == m.first then return m.base end
  local _, total = entry(m, i - 1)
  return total
end

-- Returns the first live entry that is later than after, and by which amount has been spent; it is most often near the start.
local function search(m, after, amount)
  local low, high, stride = m.first, m.count, 1
  while low < high do
    local i = low + stride - 1
    if 2 * stride > high - low then i = (low + high - (low + high) % 2) / 2 end
    local at, total = entry(m, i)
    if at > after and (total - m.base) % WRAP >= amount then high = i else low, stride = i + 1, stride * 4 end
  end
  return low
end

-- Puts bytes in place of the entries from i on.
local function replace(m, i, bytes)
  if i <= m.clean then
    m.clean, m.tail = i, bytes
  else
    m.tail = sub(m.tail, 1, (i - m.clean) * ENTRY_SIZE) .. bytes
  end
  m.count = i + #bytes / ENTRY_SIZE
end

local function measure(m)
  m.newest, m.total = 0, m.base
  if m.count > m.first then m.newest, m.total = entry(m, m.count - 1) end
end

local function credit_newest(m, cost)
  local keep = m.a - cost
  if keep <= 0 then return replace(m, m.first, '') end
  local last = search(m, 0, keep)
  replace(m, last, pack(ENTRY, entry(m, last), (m.base + keep) % WRAP))
end

local function credit_from(m, first, cost)
  local before, bytes, kept = total_before(m, first), entries_from(m, first), {}
  for position = 1, #bytes, ENTRY_SIZE do
    local at, total = unpack_from(ENTRY, bytes, position)
    if (total - before) % WRAP > cost then kept[#kept + 1] = pack(ENTRY, at, (total - cost) % WRAP) end
  end
  replace(m, first, table.concat(kept))
  work = work + #bytes / ENTRY_SIZE / 2
end

local function recount(m)
  m.a = (m.total - m.base) % WRAP
  m.free = m.shape.capacity - m.a
end

-- Returns the entry whose expiry frees amount, with its total counted from the first live one.
local function freeing(m, amount)
  if amount <= 0 or amount > m.a then return 0, 0 end
  local at, total = entry(m, amount == 1 and m.first or search(m, 0, amount))
  return at, (total - m.base) % WRAP
end

return {
  load = function(m)
    local page, first, count, base = call('GETRANGE', m.key, '0', FIRST_PAGE_END), 0, 0, 0
    if page ~= '' then m.at, first, count, base = unpack_from(HEADER, page) end
    m.first, m.count, m.base, m.clean, m.tail = first, count, base, count, ''
    m.page, m.page_from, m.page_skip, work = page, 0, HEADER_SIZE, work + 6
  end,

  advance = function(m, now)
    local first = search(m, now - m.shape.period, 0)
    m.base, m.first = total_before(m, first), first
    measure(m)
    recount(m)
  end,

  spend = function(m, cost)
    if cost > MAX_SPENT - m.a then cost = MAX_SPENT - m.a end
    if cost == 0 then return end
    local at, i = m.at, m.count
    if m.newest == at or i - m.first >= EXACT_ENTRIES and m.newest >= at - at % math.ceil(m.shape.period / MERGE_SLICES) then
      i = i - 1
    end
    m.newest, m.total, m.a, m.free = at, (m.total + cost) % WRAP, m.a + cost, m.free - cost
    replace(m, i, pack(ENTRY, at, m.total))
  end,

  credit = function(m, cost, charged_at)
    if charged_at == 0 then
      credit_newest(m, cost)
    elseif charged_at > m.at - m.shape.period then
      credit_from(m, search(m, charged_at - 1, 0), cost)
    end
    measure(m)
    recount(m)
  end,

  lifetime = function(m)
    return m.a > 0 and m.newest + m.shape.period - m.at or 0
  end,

  save = function(m, ttl)
    local first, count = m.first, m.count
    if count <= PAGE or 2 * first >= count then
      call('SET', m.key, pack(HEADER, m.at, 0, count - first, m.base) .. entries_from(m, first), 'EX', ttl)
    else
      call('SETRANGE', m.key, format('%d', HEADER_SIZE + m.clean * ENTRY_SIZE), m.tail)
      call('SETRANGE', m.key, '0', pack(HEADER, m.at, first, count, m.base))
      call('EXPIRE', m.key, ttl)
    end
  end,

  report = function(m, cost)
    local at, total = freeing(m, m.free < 0 and 1 - m.free or 1)
    return m.a, at, total, freeing(m, cost and cost - m.free or 0)
  end,
}
