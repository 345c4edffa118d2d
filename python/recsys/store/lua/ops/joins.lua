-- A join's pending records, which store/joins.py describes. Python decides what matches: these
-- only keep each key's records together, and tell the outbox what a key held when it changed.
-- Keys: pending, due, closed, outbox, head.
local JOIN_TYPES = { 'hash', 'zset', 'set', 'stream', 'string' }
local LONG_VALUE = 2048

local function stamp_of(value) return tonumber(value:sub(-9, -2)) end

local function post(keys, batch, kind, names, before, added)
  if #names == 0 then return end
  local time, previous = redis.call('TIME'), redis.call('GET', keys[5]) or '0'
  -- Ids come from the clock, so they go on rising after Redis has lost its last writes.
  local id = string.format('%d', math.max(time[1] * 1e6 + time[2], previous + 1))
  redis.call('XADD', keys[4], id .. '-0', 'previous', previous, 'kind', kind,
    'clock', batch.watermark, 'keys', table.concat(names, '\252'),
    'before', table.concat(before, '\252'), 'added', table.concat(added or {}, '\252'))
  redis.call('SET', keys[5], id)
end

-- A key that never rests sheds its expired records. Gives the rest, and those.
local function shed(value, horizon)
  local kept, expired = {}, {}
  for record in value:gmatch('[^\254]*\254') do
    table.insert(stamp_of(record) < horizon and expired or kept, record)
  end
  return table.concat(kept), table.concat(expired)
end

-- Arguments: minutes kept, keys, their records, runs of (stamp, keys), and optionally each key's
-- earliest time: a key that is not pending is refused if records of that time have expired.
ops.join = {
  types = JOIN_TYPES,
  apply = function(keys, args, batch)
    local minutes, names, added, runs, times = unpack(args)
    local now, before = batch.watermark / 60, bulk('HMGET', keys[1], names)
    local closed = setmetatable({}, { __index = function(known, time)
      known[time] = redis.call('SISMEMBER', keys[3], time) == 1
      return known[time]
    end })
    local fields, n, gone, records = {}, 0, {}, {}
    for i = 1, #names do
      local old, value = before[i], added[i]
      if old then
        if stamp_of(old) > stamp_of(value) then value = value:sub(1, -10) .. old:sub(-9) end
        local horizon = #old > LONG_VALUE and math.min(now, stamp_of(added[i])) - minutes
        if horizon and stamp_of(old:match('[^\254]*\254')) < horizon then
          gone[#gone + 1] = names[i]
          old, records[#gone] = shed(old, horizon)
        end
        before[i], value = old, old .. value
      else
        before[i] = ''
        if times and closed[times[i]] then
          gone[#gone + 1], records[#gone + 1] = names[i], value:gsub('%d%d%d%d%d%d%d%d\254', '\254')
          added[i], value = '', nil
        end
      end
      if value then fields[n + 1], fields[n + 2], n = names[i], value, n + 2 end
    end
    bulk('HSET', keys[1], fields)
    local first = 1
    for i = 1, #runs, 2 do
      local stamp, last = runs[i], first + runs[i + 1] - 1
      for from = first, last, SLICE do
        local list = table.concat(names, '\252', from, math.min(from + SLICE - 1, last))
        redis.call('ZADD', keys[2], 'GT', math.max(stamp, now), stamp .. '\252' .. list .. '\252')
      end
      first = last + 1
    end
    post(keys, batch, 'change', names, before, added)
    post(keys, batch, 'expiry', gone, records)
    batch.joined = #names
  end,
}

-- Arguments: minutes kept, what an expired key must contain to be reported, whether to close times.
ops.join_expiry = {
  types = JOIN_TYPES,
  apply = function(keys, args, batch)
    local minutes, wanted, closing = unpack(args)
    local horizon, budget = batch.watermark / 60 - minutes, 2 * (batch.joined or 0) + 100000
    local gone, records = {}, {}
    while budget > 0 do
      local due = redis.call('ZRANGE', keys[2], 0, 0, 'WITHSCORES')
      if not due[1] or tonumber(due[2]) >= horizon then break end
      local next_name, names, finished = due[1]:gmatch('([^\252]*)\252'), {}, {}
      local stamp = next_name()
      local mark, n = string.format('%08d\254', stamp), 0
      for name in next_name do names[n + 1], n = name, n + 1 end
      local values = bulk('HMGET', keys[1], names)
      n = 0
      for i = 1, #names do
        local value = values[i]
        -- A key with a later stamp is in a later list too.
        if value and value:find(mark, -9, true) then
          finished[n + 1], n = names[i], n + 1
          if value:find(wanted, 1, true) then
            gone[#gone + 1], records[#gone + 1] = names[i], value
          end
        end
      end
      bulk('HDEL', keys[1], finished)
      redis.call('ZREMRANGEBYRANK', keys[2], 0, 0)
      if closing then redis.call('SADD', keys[3], stamp) end
      budget = budget - #names - 10
    end
    post(keys, batch, 'expiry', gone, records)
  end,
}
