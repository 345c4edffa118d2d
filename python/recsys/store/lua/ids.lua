-- The rule for repeats, which events/repeats.py states. `seen` maps a key (an id and an item) to
-- its copies' times, ascending and separated by spaces. `expiry` holds packed lists of keys, scored
-- by the latest time known on arrival, so that even the keys of a log that is out of order are
-- kept for the whole retention. With each list is the wall time until which it stays whatever the
-- watermark does: the retry of a post with an old time must still be known.

-- Ends each packed list. Those of release 0.1.0 lack it: their keys are ids without items.
local WITH_ITEMS = 'with items'

-- Lua would print a number with 17 digits, which is slow and long.
local function whole_seconds(time) return integer(time - time % 1) end

local function counted_times(times, retention)
  local counted = { times[1] }
  for _, time in ipairs(times) do
    if time - counted[#counted] > retention then counted[#counted + 1] = time end
  end
  return counted
end

-- Add a copy to a key's stored times. Returns whether it counts, and the times to store.
local function add_copy(stored, time, retention)
  local times = {}
  for each in string.gmatch(stored, '%S+') do
    if tonumber(each) == time then return false, stored end
    times[#times + 1] = tonumber(each)
  end
  local before = #counted_times(times, retention)
  times[#times + 1] = time
  table.sort(times)
  local counted = counted_times(times, retention)
  if #times > REPEAT_TIMES then
    times = { unpack(counted, math.max(#counted - REPEAT_TIMES / 2, 0) + 1) }
  end
  return #counted > before, table.concat(times, ' ')
end

-- Each key's stored times. While ids without items remain, one stands for every item.
local function stored_times(seen, expiry, ids)
  local stored, oldest = bulk('HMGET', seen, ids), redis.call('ZRANGE', expiry, 0, 0)[1]
  if oldest and string.sub(oldest, -#WITH_ITEMS) ~= WITH_ITEMS then
    for row, id in ipairs(ids) do
      stored[row] = stored[row] or redis.call('HGET', seen, string.match(id, '^[^\31]*'))
    end
  end
  return stored
end

-- Drop from each write the rows of the events that are repeats.
local function drop_repeats(writes, seen, expiry, retention, clock, held)
  -- An event may have rows in several writes, which must all meet the same verdict.
  local first_time, verdicts, changed, fresh, fields, n = {}, {}, {}, {}, {}, 0
  for _, write in ipairs(writes) do
    local ids, times, args = write.ids, write.times, write.args
    if ids then
      local stored, width, kept = stored_times(seen, expiry, ids), #args / #ids, 0
      for row = 1, #ids do
        local id, time = ids[row], times[row]
        local keep, first, after = true, first_time[id], nil
        if not first and not stored[row] then
          first_time[id], after = time, whole_seconds(time)
        elseif first ~= time then
          local copy = id .. string.format(' %.17g', time)
          if verdicts[copy] == nil then
            local before = changed[id] or stored[row] or whole_seconds(first)
            verdicts[copy], changed[id] = add_copy(before, math.floor(time), retention)
            after = changed[id] ~= before and changed[id]
          end
          keep = verdicts[copy]
        end
        if after then
          n = n + 1
          fresh[n], fields[2 * n - 1], fields[2 * n] = id, id, after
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
  bulk('HSET', seen, fields)
  for first = 1, n, SLICE do
    local slice = { unpack(fresh, first, math.min(first + SLICE - 1, n)) }
    redis.call('ZADD', expiry, clock, cmsgpack.pack(slice, held, WITH_ITEMS))
  end
  return n
end

-- Keep how far an event with an id has been behind the watermark. From that `recsys verify` knows
-- whether a repeat can have come after its id was forgotten.
local function note_lateness(state, batch)
  local lateness = batch.watermark - batch.earliest
  if lateness > 0 and lateness > tonumber(redis.call('HGET', state, 'lateness') or 0) then
    redis.call('HSET', state, 'lateness', lateness)
  end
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
      for i, times in ipairs(bulk('HMGET', seen, ids)) do
        -- A later event may have taken the id again.
        local latest = times and (tonumber(times) or tonumber(string.match(times, '%S+$')))
        if latest and latest <= horizon then old[#old + 1] = ids[i] end
      end
      bulk('HDEL', seen, old)
      redis.call('ZREM', expiry, packed)
    end
    budget = budget - #ids - 10
  end
end
