-- Append to the window of recent actions, which store/trends.py describes.
-- Keys: head, open segment, sealed segments, their newest times.
-- Arguments: actions in a segment, segments kept, then rows of (line, actions, newest time).
ops.trend = {
  types = { 'string', 'string', 'hash', 'zset' },
  apply = function(keys, args)
    local head, open, sealed, ages = unpack(keys)
    local stored = redis.call('GET', head)
    local epoch, segment, size, total, count, newest = redis.call('TIME'), 0, 0, 0, 0, nil
    epoch = epoch[1] .. '.' .. epoch[2]
    if stored then epoch, segment, size, total, count, newest = unpack(cjson.decode(stored)) end
    for i = 3, #args, 3 do
      size = redis.call('APPEND', open, args[i])
      newest = count > 0 and math.max(newest, args[i + 2]) or args[i + 2]
      count, total = count + args[i + 1], total + args[i + 1]
      if count >= args[1] then
        redis.call('ZADD', ages, newest, string.format('%012d', segment))
        if redis.call('ZCARD', ages) > args[2] then
          redis.call('HDEL', sealed, tonumber(redis.call('ZPOPMIN', ages)[1]))
        end
        if redis.call('ZSCORE', ages, string.format('%012d', segment)) then
          redis.call('HSET', sealed, segment, redis.call('GET', open))
        end
        redis.call('DEL', open)
        segment, size, count = segment + 1, 0, 0
      end
    end
    redis.call('SET', head, cjson.encode({ epoch, segment, size, total, count, newest }))
  end,
}

-- Add counts to a hash. Arguments: the most names that it may hold, and a map of name to count.
ops.count_names = {
  types = { 'hash' },
  apply = function(keys, args)
    for name, count in pairs(args[2]) do
      if redis.call('HEXISTS', keys[1], name) == 1 or redis.call('HLEN', keys[1]) < args[1] then
        redis.call('HINCRBY', keys[1], name, count)
      end
    end
  end,
}
