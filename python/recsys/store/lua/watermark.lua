-- The watermark, by the rule of events/clock.py. `clocks` holds for each partition its event time,
-- when it was last read, and its last QUORUM times. Under WHOLE_JOB it holds the same for the
-- records of all partitions together, since one partition may never get that many.
local WHOLE_JOB = '*'
-- A partition that is caught up stops holding the watermark back after this long without records.
local IDLE_SECONDS = 10

-- Add the batch's times to a clock. Its event time is their lower quartile, given `needed` of them.
local function advance_clock(clocks, name, needed, batch)
  local stored, times = redis.call('HGET', clocks, name), {}
  if stored then times = select(3, cmsgpack.unpack(stored)) or times end
  for _, time in ipairs(batch.times) do times[#times + 1] = math.min(time, batch.now) end
  times = { unpack(times, math.max(#times - QUORUM, 0) + 1) }
  local sorted = { unpack(times) }
  table.sort(sorted)
  local reached = #times >= needed and sorted[math.ceil(#times / 4)] or -math.huge
  redis.call('HSET', clocks, name, cmsgpack.pack(reached, batch.now, times))
  return reached
end

-- Returns the event time of the batch's partition.
local function advance_clocks(clocks, partition, batch)
  advance_clock(clocks, WHOLE_JOB, QUORUM, batch)
  return advance_clock(clocks, partition, 1, batch)
end

local function read_clock(clocks, name)
  local stored = redis.call('HGET', clocks, name)
  if stored then return cmsgpack.unpack(stored) end
  return -math.huge, 0
end

-- The least event time of the job and of the partitions that are behind their end or not idle.
local function least_clock(cursors, clocks, ends, now)
  local least = read_clock(clocks, WHOLE_JOB)
  for partition, last in pairs(ends) do
    local time, moved = read_clock(clocks, partition)
    local behind = tonumber(redis.call('HGET', cursors, partition) or 0) < last
    if behind or now - moved < IDLE_SECONDS then least = math.min(least, time) end
  end
  return least
end
