-- Sets the bits ARGV[2] in byte ARGV[1] of a book of receipts. Returns 1 if the book exists and they were clear.
local book, at, mask = KEYS[1], ARGV[1], tonumber(ARGV[2])
local stamps = string.byte(redis.call('GETRANGE', book, at, at)) or 0
if bit.band(stamps, mask) ~= 0 or redis.call('TTL', book) < 0 then
  return 0
end
redis.call('SETRANGE', book, at, string.char(stamps + mask))
return 1
