-- Events that share an id count once. `seen` maps an id to its event's time. `expiry` holds packed
-- lists of ids, scored by their partition's clock on arrival, so that even the ids of a log that
-- is out of order are kept for the whole retention. With each list is the wall time until which it
-- stays whatever the watermark does: the retry of a post with an old time must still be known.

-- Drop from each write the rows of the events that have been applied before.
local function drop_repeats(writes, seen, expiry, retention, clock, held)
  local accepted, fresh, pairs_, n = {}, {}, {}, 0
  for _, write in ipairs(writes) do
    local ids, times, args = write.ids, write.times, write.args
    if ids then
      local stored, width, kept = bulk('HMGET', seen, ids), #args / #ids, 0
      for row = 1, #ids do
        local id, time = ids[row], times[row]
        local before = accepted[id] or stored[row]
        local keep = accepted[id] == time
        if not keep and not (before and math.abs(time - before) <= retention) then
          keep, accepted[id], n = true, time, n + 1
          -- Lua would print a number with 17 digits, which is slow and long.
          fresh[n], pairs_[2 * n - 1], pairs_[2 * n] = id, id, string.format('%d', time)
        end
        if keep then
          if kept < row - 1 then
            for column = 1, width do
              args[kept * width + column] = args[(row - 1) * width + column]
            end
          end
          kept = kept + 1
        end
      end
      for i = #args, kept * width + 1, -1 do args[i] = nil end
    end
  end
  bulk('HSET', seen, pairs_)
  for first = 1, n, SLICE do
    local slice = { unpack(fresh, first, math.min(first + SLICE - 1, n)) }
    redis.call('ZADD', expiry, clock, cmsgpack.pack(slice, held))
  end
  return n
end

-- Forget about `budget` of the ids that arrived a retention before the watermark.
local function forget_ids(seen, expiry, batch, budget)
  local horizon = batch.watermark - batch.retention - 1
  while budget > 0 do
    local packed = redis.call('ZRANGE', expiry, '-inf', horizon, 'BYSCORE', 'LIMIT', 0, 1)[1]
    if not packed then return end
    local ids, held = cmsgpack.unpack(packed)
    if held > batch.now then
      redis.call('ZADD', expiry, batch.watermark, packed)
    else
      local old = {}
      for i, time in ipairs(bulk('HMGET', seen, ids)) do
        -- A later event may have taken the id again.
        if time and tonumber(time) <= horizon then old[#old + 1] = ids[i] end
      end
      bulk('HDEL', seen, old)
      redis.call('ZREM', expiry, packed)
    end
    budget = budget - #ids - 10
  end
end
