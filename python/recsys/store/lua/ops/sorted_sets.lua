-- Rows of (amount, member). Two bulk commands cost less than a ZINCRBY for each member.
ops.zincr = {
  types = { 'zset' },
  apply = function(keys, args)
    local totals, members, n = {}, {}, 0
    for i = 1, #args, 2 do
      local member = args[i + 1]
      if not totals[member] then
        n = n + 1
        members[n] = member
      end
      totals[member] = (totals[member] or 0) + args[i]
    end
    local old, rows = bulk('ZMSCORE', keys[1], members), {}
    for i = 1, n do
      rows[2 * i - 1], rows[2 * i] = totals[members[i]] + (old[i] or 0), members[i]
    end
    bulk('ZADD', keys[1], rows)
  end,
}

-- Rows of (item, time of the edit, publication time or false). Keys: the list, and for each item
-- the time of the edit that stated its publication. The latest such edit wins; without one, the
-- score is the earliest edit's time. So the order of arrival does not matter.
ops.publish = {
  types = { 'zset', 'hash' },
  apply = function(keys, args)
    for i = 1, #args, 3 do
      local item, time, published = args[i], args[i + 1], args[i + 2]
      local stated = redis.call('HGET', keys[2], item)
      if published and time >= tonumber(stated or time) then
        redis.call('HSET', keys[2], item, time)
        redis.call('ZADD', keys[1], published, item)
      elseif not stated then
        redis.call('ZADD', keys[1], 'LT', time, item)
      end
    end
  end,
}
