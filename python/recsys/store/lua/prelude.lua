-- What the primitives in ops/ share. Each adds one entry to `ops`:
--   types     the Redis type of each of its keys
--   row_key   optionally, the type of the key that each row names first; then `width` is needed
--   apply     function(keys, args, batch); it must not fail, since a script does not roll back
-- `batch` is the commit being applied. It has `tag` (the shard's key prefix), `now` (wall seconds)
-- and `watermark` (event time). Constants that no file declares are in store/constants.py.
local ops = {}

-- `unpack` takes about 8,000 values. This number is a multiple of every usual row width.
local SLICE = 3600
-- Read this many entries, then write them, while they are still in the processor's cache.
local WARM = 200

-- A whole number as text. Redis 7.2.0 to 7.2.4 turns a Lua number that ends in eight zeros into text
-- such as `1.8e+9`, which is no integer to Redis or to Python, and another member than `1800000000`.
-- So scores may be passed as numbers, and any other number that can reach 10^8 goes through this.
local function integer(number) return string.format('%d', number) end

-- Run `command key args...` in slices, and join the replies that are lists.
local function bulk(command, key, args)
  local replies, n = {}, 0
  for first = 1, #args, SLICE do
    local reply = redis.call(command, key, unpack(args, first, math.min(first + SLICE - 1, #args)))
    if type(reply) == 'table' then
      for i = 1, #reply do replies[n + i] = reply[i] end
      n = n + #reply
    end
  end
  return replies
end
