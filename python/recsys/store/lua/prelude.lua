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
