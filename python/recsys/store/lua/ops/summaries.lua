-- Grouped aggregates, which store/summaries.py describes. The one key, `index`, lists the periods.
-- index:PERIOD:PART is a hash of results by group. Working state is in that name's BUCKETS, or in
-- a key for each group, which the set index:PERIOD:work lists. It stays until the watermark is far
-- enough past the period's score in index:open.
local LIMB = 2 ^ 32
local MOST_LEAST = 256
local BUCKETS = { [0] = ':0', ':1', ':2', ':3', ':4', ':5', ':6', ':7', ':8', ':9', ':10', ':11',
  ':12', ':13', ':14', ':15' }

local function result_key(index, period, part)
  redis.call('ZADD', index, period, period)
  return index .. ':' .. period .. ':' .. part
end

-- For a period: whether it still has its working state, which is then kept until `due` or later.
local function is_open(index, period, due, batch)
  if redis.call('ZSCORE', index .. ':closed', period) then return false end
  redis.call('ZADD', index .. ':open', 'GT', math.max(due, batch.watermark), period)
  return true
end

-- Set each group's result to `merge(stored or false, change)`, or remove it if that gives nil.
local function merge_results(key, changes, merge)
  local groups, fields, gone, n = {}, {}, {}, 0
  for group in pairs(changes) do groups[n + 1], n = group, n + 1 end
  local stored = bulk('HMGET', key, groups)
  n = 0
  for i = 1, #groups do
    local value = merge(stored[i], changes[groups[i]])
    if value then fields[n + 1], fields[n + 2], n = groups[i], value, n + 2
    else gone[#gone + 1] = groups[i] end
  end
  bulk('HSET', key, fields)
  bulk('HDEL', key, gone)
end

-- A total is a number, or four limbs of 32 bits and a scale, which add without rounding.
local function add_totals(totals, more)
  for i = 1, #more do
    local total, added = totals[i], more[i]
    if type(added) == 'number' then
      totals[i] = total + added
    else
      local carry = 0
      for limb = 1, 3 do
        local sum = total[limb] + added[limb] + carry
        carry = math.floor(sum / LIMB)
        total[limb] = sum - carry * LIMB
      end
      total[4] = total[4] + added[4] + carry
    end
  end
  return totals
end

-- Rows of (period, group, totals). The first total counts rows: at 0 the group goes.
ops.summary_totals = {
  types = { 'zset' },
  apply = function(keys, args)
    local periods = {}
    for i = 1, #args, 3 do
      local groups, group = periods[args[i]] or {}, args[i + 1]
      periods[args[i]] = groups
      groups[group] = groups[group] and add_totals(groups[group], args[i + 2]) or args[i + 2]
    end
    for period, groups in pairs(periods) do
      merge_results(result_key(keys[1], period, 'totals'), groups, function(stored, totals)
        if stored then totals = add_totals(cmsgpack.unpack(stored), totals) end
        return totals[1] ~= 0 and cmsgpack.pack(totals) or nil
      end)
    end
  end,
}

-- Each way to count gets one bucket's key and its members `first` to `last`, at most WARM, and
-- adds to `gains` under the group of each member that comes or goes.
local counting = {}

function counting.exact(key, first, last, gains, groups, members)
  local known, fresh, n = redis.call('SMISMEMBER', key, unpack(members, first, last)), {}, 0
  for i = first, last do
    if known[i - first + 1] == 0 then
      fresh[n + 1], n, gains[groups[i]] = members[i], n + 1, (gains[groups[i]] or 0) + 1
    end
  end
  bulk('SADD', key, fresh)
end

-- The same, for members that are all of one group.
function counting.one_group(key, first, last, gains, groups, members)
  local added = redis.call('SADD', key, unpack(members, first, last))
  if added > 0 then gains[groups[first]] = (gains[groups[first]] or 0) + added end
end

-- Keeps how many rows each member has, so that rows can be taken back.
function counting.weighted(key, first, last, gains, groups, members, weights)
  local stored, fields, gone, n = redis.call('HMGET', key, unpack(members, first, last)), {}, {}, 0
  for i = first, last do
    local old = tonumber(stored[i - first + 1] or 0)
    local new = old + weights[i]
    if new > 0 then fields[n + 1], fields[n + 2], n = members[i], new, n + 2
    else gone[#gone + 1] = members[i] end
    if (old > 0) ~= (new > 0) then
      gains[groups[i]] = (gains[groups[i]] or 0) + (new > 0 and 1 or -1)
    end
  end
  bulk('HSET', key, fields)
  bulk('HDEL', key, gone)
end

-- Here a member is `probes` places in a filter of `bits`. It is new if any of them was clear.
function counting.bloom(key, first, last, gains, groups, places, size)
  local bits, probes = size[1], size[2]
  if redis.call('EXISTS', key) == 0 then redis.call('SETBIT', key, bits - 1, 0) end
  local step, command = math.floor(SLICE / 4 / probes), {}
  for i = 1, 4 * probes * math.min(step, last - first + 1), 4 do
    command[i], command[i + 1], command[i + 2], command[i + 3] = 'SET', 'u1', 0, '1'
  end
  for from = first, last, step do
    local to, skipped = math.min(from + step - 1, last), (from - 1) * probes
    local count = (to - from + 1) * probes
    for i = 1, count do command[4 * i - 1] = places[skipped + i] end
    local old = redis.call('BITFIELD', key, unpack(command, 1, 4 * count))
    for member = from, to do
      for i = (member - from) * probes + 1, (member - from + 1) * probes do
        if old[i] == 0 then
          gains[groups[member]] = (gains[groups[member]] or 0) + 1
          break
        end
      end
    end
  end
end

-- Calls `each(period's results key, bucket's key or nil if closed, bucket, first, last)` for runs
-- of (period, due, bucket, members), which come in order of period.
local function each_run(index, part, runs, batch, each)
  local first, period, results, open = 1, nil, nil, nil
  for i = 1, #runs, 4 do
    if runs[i] ~= period then
      period = runs[i]
      results, open = result_key(index, period, part), is_open(index, period, runs[i + 1], batch)
    end
    local bucket, last = runs[i + 2], first + runs[i + 3] - 1
    local key = results .. (BUCKETS[bucket] or ':\255' .. bucket)
    if open and not BUCKETS[bucket] then
      redis.call('SADD', index .. ':' .. period .. ':work', key)
    end
    each(results, open and key or nil, bucket, first, last)
    first = last + 1
  end
end

local function note_late(index, count) redis.call('INCRBY', index .. ':late', count) end

-- Arguments: part, way to count, runs, group names, each member's group, members, the way's own.
ops.summary_distinct = {
  types = { 'zset' },
  apply = function(keys, args, batch)
    local part, way, runs, names, groups, members, extra = unpack(args)
    local periods = {}
    each_run(keys[1], part, runs, batch, function(results, key, _, first, last)
      if not key then return note_late(keys[1], last - first + 1) end
      periods[results] = periods[results] or {}
      for from = first, last, WARM do
        local to = math.min(from + WARM - 1, last)
        counting[way](key, from, to, periods[results], groups, members, extra)
      end
    end)
    for results, gains in pairs(periods) do
      local named = {}
      for group, gain in pairs(gains) do named[names[group]] = gain end
      merge_results(results, named, function(stored, gain)
        local count = (stored or 0) + gain
        return count > 0 and count or nil
      end)
    end
  end,
}

-- Arguments: part, runs whose buckets are groups, members.
ops.summary_hyperloglog = {
  types = { 'zset' },
  apply = function(keys, args, batch)
    each_run(keys[1], args[1], args[2], batch, function(results, key, group, first, last)
      if not key then return note_late(keys[1], last - first + 1) end
      local changed = 0
      for from = first, last, SLICE do
        local to = math.min(from + SLICE - 1, last)
        changed = changed + redis.call('PFADD', key, unpack(args[3], from, to))
      end
      if changed > 0 then redis.call('HSET', results, group, redis.call('PFCOUNT', key)) end
    end)
  end,
}

-- Lua's own comparison of strings follows the server's locale.
local function precedes(a, b)
  for i = 1, math.min(#a, #b) do
    if a:byte(i) ~= b:byte(i) then return a:byte(i) < b:byte(i) end
  end
  return #a < #b
end

local function keep_least(results, group, value)
  local stored = redis.call('HGET', results, group)
  if not stored or precedes(value, stored) then redis.call('HSET', results, group, value) end
end

-- Arguments: part, then rows of (period, group, value).
ops.summary_least = {
  types = { 'zset' },
  apply = function(keys, args)
    for i = 2, #args, 3 do
      keep_least(result_key(keys[1], args[i], args[1]), args[i + 1], args[i + 2])
    end
  end,
}

-- Where rows can be taken back, the MOST_LEAST least values stand by, each repeat numbered.
-- Arguments: part, runs whose buckets are groups, values in order, their weights.
ops.summary_weighted_least = {
  types = { 'zset' },
  apply = function(keys, args, batch)
    local part, runs, values, weights = unpack(args)
    each_run(keys[1], part, runs, batch, function(results, key, group, first, last)
      for i = first, last do
        local value, weight = values[i], weights[i]
        if key then
          local had = redis.call('ZLEXCOUNT', key, '[' .. value .. '\254', '(' .. value .. '\255')
          for n = had + 1, math.min(had + weight, MOST_LEAST) do
            redis.call('ZADD', key, 0, value .. string.format('\254%03d', n))
          end
          for n = math.max(had + weight, 0) + 1, had do
            redis.call('ZREM', key, value .. string.format('\254%03d', n))
          end
        elseif weight > 0 then
          return keep_least(results, group, value)
        end
      end
      if not key then return end
      redis.call('ZREMRANGEBYRANK', key, MOST_LEAST, -1)
      local least = redis.call('ZRANGE', key, 0, 0)[1]
      if least then redis.call('HSET', results, group, least:sub(1, -5))
      else redis.call('HDEL', results, group) end
    end)
  end,
}

-- Arguments: seconds that working state is kept, seconds that results are kept or false, parts.
ops.summary_expiry = {
  types = { 'zset' },
  apply = function(keys, args, batch)
    local index, late, keep, parts = keys[1], unpack(args)
    local function before(key, time)
      return redis.call('ZRANGE', key, '-inf', time, 'BYSCORE', 'LIMIT', 0, 2000)
    end
    local function close(period)
      local work = index .. ':' .. period .. ':work'
      for _, key in ipairs(redis.call('SMEMBERS', work)) do redis.call('UNLINK', key) end
      redis.call('UNLINK', work)
      for _, part in ipairs(parts) do
        local results, buckets = index .. ':' .. period .. ':' .. part, {}
        for i = 0, #BUCKETS do buckets[i + 1] = results .. BUCKETS[i] end
        redis.call('UNLINK', unpack(buckets))
      end
      redis.call('ZREM', index .. ':open', period)
    end
    for _, period in ipairs(before(index .. ':open', batch.watermark - late)) do
      close(period)
      redis.call('ZADD', index .. ':closed', period, period)
    end
    for _, period in ipairs(keep and before(index, batch.watermark - keep) or {}) do
      if redis.call('ZSCORE', index .. ':open', period) then close(period) end
      for _, part in ipairs(parts) do
        redis.call('UNLINK', index .. ':' .. period .. ':' .. part)
      end
      redis.call('ZREM', index, period)
      redis.call('ZREM', index .. ':closed', period)
    end
  end,
}
