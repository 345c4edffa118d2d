-- Grouped aggregates, which store/summaries.py describes. The one key, `index`, lists the periods.
-- index:PERIOD:PART is a hash of results by group. Working state is in that name's BUCKETS, or in
-- a key for each group, which the set index:PERIOD:work lists. It stays until the watermark is far
-- enough past the period's score in index:open. The summary_*.lua files build on this one.
local BUCKETS = {}
for i = 0, MEMBER_BUCKETS - 1 do BUCKETS[i] = ':' .. i end

local function result_key(index, period, part)
  redis.call('ZADD', index, period, period)
  return index .. ':' .. period .. ':' .. part
end

-- Whether a period still has its working state. If so, keep that until `due` at least.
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
    local key = results .. (BUCKETS[bucket] or ':' .. FIELD .. bucket)
    if open and not BUCKETS[bucket] then
      redis.call('SADD', index .. ':' .. period .. ':work', key)
    end
    each(results, open and key or nil, bucket, first, last)
    first = last + 1
  end
end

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
