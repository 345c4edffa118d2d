-- A partition that is caught up stops holding the watermark back after this long without records.
local IDLE_SECONDS = 10

-- Record a partition's latest event time, and when it last moved. Returns that event time.
local function advance_clock(clocks, partition, time, now)
  local old = redis.call('HGET', clocks, partition)
  time = math.max(time, old and cmsgpack.unpack(old) or -math.huge)
  redis.call('HSET', clocks, partition, cmsgpack.pack(time, now))
  return time
end

-- The least event time over the partitions that are behind their end or not idle; nil if none is.
local function least_clock(cursors, clocks, ends, now)
  local least
  for partition, last in pairs(ends) do
    local time, moved = -math.huge, 0
    local clock = redis.call('HGET', clocks, partition)
    if clock then time, moved = cmsgpack.unpack(clock) end
    local behind = tonumber(redis.call('HGET', cursors, partition) or 0) < last
    if behind or now - moved < IDLE_SECONDS then least = math.min(least or time, time) end
  end
  return least
end
