-- A log is one string: a header, then entries of a time and a running total, which wraps. It is read
-- a page at a time, so a long log costs little more than a short one. Entries count from 0:
--
--   own.first, own.count   the first live entry, and the one after the last
--   own.base, own.total    the running total before the first live entry, and after the last
--   own.newest             the time of the last entry
--   own.clean, own.tail    the entries before own.clean are as Redis has them; own.tail holds the rest
--   own.page               what was read last; entry own.page_from lies at its byte own.page_skip
--
-- The detail of a credit is when its cost was charged, or 0.

local HEADER, HEADER_SIZE, ENTRY, ENTRY_SIZE = '<ddddddd', 56, '<dd', 16
local PAGE, WRAP, EXACT_ENTRIES, MERGE_SLICES = 16, 2^52, 10000, 1000
local FIRST_PAGE_END = '311' -- the last byte of the header and PAGE entries
local sub = string.sub

local function read(from, to)
  work = work + 2 + (to - from) / 20
  return call('GETRANGE', own.key, format('%d', HEADER_SIZE + from * ENTRY_SIZE), format('%d', HEADER_SIZE + to * ENTRY_SIZE - 1))
end

local function entry(i)
  if i >= own.clean then return unpack_from(ENTRY, own.tail, (i - own.clean) * ENTRY_SIZE + 1) end
  if i < own.page_from or i >= own.page_from + PAGE then
    own.page, own.page_from, own.page_skip = read(i, i + PAGE), i, 0
  end
  return unpack_from(ENTRY, own.page, own.page_skip + (i - own.page_from) * ENTRY_SIZE + 1)
end

-- Returns the bytes of the entries from i on.
local function entries_from(i)
  local clean, page_from, skip = own.clean, own.page_from, own.page_skip
  if i >= clean then return sub(own.tail, (i - clean) * ENTRY_SIZE + 1) end
  if i < page_from or clean > page_from + PAGE then return read(i, clean) .. own.tail end
  return sub(own.page, skip + (i - page_from) * ENTRY_SIZE + 1, skip + (clean - page_from) * ENTRY_SIZE) .. own.tail
end

local function total_before(i)
  if i == own.first then return own.base end
  local _, total = entry(i - 1)
  return total
end

-- Returns the first live entry that is later than after, and by which amount has been spent; it is most often near the start.
local function search(after, amount)
  local low, high, stride = own.first, own.count, 1
  while low < high do
    local i = low + stride - 1
    if 2 * stride > high - low then i = (low + high - (low + high) % 2) / 2 end
    local time, total = entry(i)
    if time > after and (total - own.base) % WRAP >= amount then high = i else low, stride = i + 1, stride * 4 end
  end
  return low
end

-- Puts bytes in place of the entries from i on.
local function replace(i, bytes)
  if i <= own.clean then
    own.clean, own.tail = i, bytes
  else
    own.tail = sub(own.tail, 1, (i - own.clean) * ENTRY_SIZE) .. bytes
  end
  own.count = i + #bytes / ENTRY_SIZE
end

local function credit_newest(cost)
  local keep = a - cost
  if keep <= 0 then return replace(own.first, '') end
  local last = search(-1, keep)
  replace(last, pack(ENTRY, entry(last), (own.base + keep) % WRAP))
end

local function credit_from(first, cost)
  local before, bytes, kept = total_before(first), entries_from(first), {}
  for position = 1, #bytes, ENTRY_SIZE do
    local time, total = unpack_from(ENTRY, bytes, position)
    if (total - before) % WRAP > cost then kept[#kept + 1] = pack(ENTRY, time, (total - cost) % WRAP) end
  end
  replace(first, table.concat(kept))
  work = work + #bytes / ENTRY_SIZE / 2
end

local function recount()
  a = (own.total - own.base) % WRAP
  free = capacity - a
end

-- Returns the entry whose expiry frees amount, with its total counted from the first live one.
local function freeing(amount)
  if amount <= 0 or amount > a then return 0, 0 end
  local time, total = entry(amount == 1 and own.first or search(-1, amount))
  return time, (total - own.base) % WRAP
end

return {
  load = function(key)
    local page, first, count, base, total, newest, kept = call('GETRANGE', key, '0', FIRST_PAGE_END), 0, 0, 0, 0, 0, 0
    if page ~= '' then at, first, count, base, total, newest, kept = unpack_from(HEADER, page) end
    own, work = {
      key = key, first = first, count = count, base = base, total = total, newest = newest,
      clean = count, tail = '', page = page, page_from = 0, page_skip = HEADER_SIZE,
    }, work + 5
    return kept
  end,

  advance = function(now)
    local cutoff = now - period
    if own.newest <= cutoff or own.first == own.count then
      own.base, own.first = own.total, own.count
    elseif entry(own.first) <= cutoff then
      local first = search(cutoff, 0)
      own.base, own.first = total_before(first), first
    end
    recount()
  end,

  spend = function(cost)
    if cost > MAX_SPENT - a then cost = MAX_SPENT - a end
    if cost == 0 then return end
    local i = own.count
    local slice = i - own.first >= EXACT_ENTRIES and math.ceil(period / MERGE_SLICES) or 1
    if a > 0 and own.newest >= at - at % slice then i = i - 1 end
    own.newest, own.total, a, free = at, (own.total + cost) % WRAP, a + cost, free - cost
    replace(i, pack(ENTRY, at, own.total))
  end,

  credit = function(cost, charged_at)
    if charged_at == 0 then
      credit_newest(cost)
    elseif charged_at > at - period then
      credit_from(search(charged_at - 1, 0), cost)
    end
    own.newest, own.total = 0, own.base
    if own.count > own.first then own.newest, own.total = entry(own.count - 1) end
    recount()
  end,

  lifetime = function()
    return a > 0 and own.newest + period - at or 0
  end,

  save = function(ttl, kept)
    local first, count = own.first, own.count
    if 2 * first >= count or count <= PAGE then
      local log = pack(HEADER, at, 0, count - first, own.base, own.total, own.newest, kept) .. entries_from(first)
      if ttl then call('SET', own.key, log, 'EX', ttl) else call('SET', own.key, log, 'KEEPTTL') end
    else
      call('SETRANGE', own.key, format('%d', HEADER_SIZE + own.clean * ENTRY_SIZE), own.tail)
      call('SETRANGE', own.key, '0', pack(HEADER, at, first, count, own.base, own.total, own.newest, kept))
      if ttl then call('EXPIRE', own.key, ttl) end
    end
  end,

  report = function(cost)
    local time, total = freeing(free < 0 and 1 - free or 1)
    return a, time, total, freeing(cost and cost - free or 0)
  end,
}
