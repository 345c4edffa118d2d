-- A summary's least values, from which views get `min` and `max`.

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

-- For rows that can be retracted: keep LEAST_CANDIDATES values, with a number on each duplicate.
-- Arguments: part, runs whose buckets are groups, values in order, their weights.
ops.summary_weighted_least = {
  types = { 'zset' },
  apply = function(keys, args, batch)
    local part, runs, values, weights = unpack(args)
    each_run(keys[1], part, runs, batch, function(results, key, group, first, last)
      for i = first, last do
        local value, weight = values[i], weights[i]
        if key then
          local had = redis.call('ZLEXCOUNT', key, '[' .. value .. RECORD, '(' .. value .. FIELD)
          for n = had + 1, math.min(had + weight, LEAST_CANDIDATES) do
            redis.call('ZADD', key, 0, value .. RECORD .. string.format('%03d', n))
          end
          for n = math.max(had + weight, 0) + 1, had do
            redis.call('ZREM', key, value .. RECORD .. string.format('%03d', n))
          end
        elseif weight > 0 then
          return keep_least(results, group, value)
        end
      end
      if not key then return end
      redis.call('ZREMRANGEBYRANK', key, LEAST_CANDIDATES, -1)
      local least = redis.call('ZRANGE', key, 0, 0)[1]
      if least then redis.call('HSET', results, group, least:sub(1, -5))
      else redis.call('HDEL', results, group) end
    end)
  end,
}
