-- The watermark, by the rule of events/clock.py. `clocks` holds for each partition its event time,
-- when it was last read, and its last QUORUM times. Under WHOLE_JOB it holds the same for the
-- records of all partitions together, since one partition may never get that many.
local WHOLE_JOB = '*'
-- A partition that is caught up stops holding the watermark back after this long without records.
local IDLE_SECONDS = 10
-- After this long without records, the last two are enough, so a small site need not wait for days.
local QUIET_SECONDS = 3600

-- A record that is at most this many usual gaps past event time is keeping the log's pace.
local STEADY_GAPS = 3

local function quantile(values, share)
  local sorted = { unpack(values) }
  table.sort(sorted)
  return sorted[math.ceil(#sorted * share)]
end

-- The lower quartile of these times, and from there on as far as they go steadily and in order.
local function event_time(times)
  local reached, gaps = quantile(times, 1 / 4), {}
  for i = 2, #times do gaps[i - 1] = times[i] - times[i - 1] end
  if #times < QUORUM or quantile(gaps, 1 / 4) < 0 then return reached end
  local step = STEADY_GAPS * quantile(gaps, 1 / 2)
  for _, time in ipairs(times) do
    if reached < time and time <= reached + step then reached = time end
  end
  return reached
end

-- Add the batch's times to a clock, which has no event time until it has `needed` of them.
local function advance_clock(clocks, name, needed, batch)
  local stored, times = redis.call('HGET', clocks, name), {}
  if stored then times = select(3, cmsgpack.unpack(stored)) or times end
  for _, time in ipairs(batch.times) do times[#times + 1] = math.min(time, batch.now) end
  times = { unpack(times, math.max(#times - QUORUM, 0) + 1) }
  local reached = #times >= needed and event_time(times) or -math.huge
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
  local least, heard, last = read_clock(clocks, WHOLE_JOB)
  if now - heard > QUIET_SECONDS and last and #last > 1 then
    least = math.max(least, math.min(last[#last], last[#last - 1]))
  end
  for partition, end_offset in pairs(ends) do
    local time, moved = read_clock(clocks, partition)
    local behind = tonumber(redis.call('HGET', cursors, partition) or 0) < end_offset
    if behind or now - moved < IDLE_SECONDS then least = math.min(least, time) end
  end
  return least
end
