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

-- Names a new list that lives in this shard, for the `publish` that follows it.
local in_this_shard = {}
ops.new_list = { types = { 'zset' }, apply = function(keys) in_this_shard[keys[1]] = true end }

-- Keep each item in the new lists of its channels, scored by `published` or else its first edit.
-- Rows of (item, time of the edit, published or false, list keys, time at which those were stated).
-- The key remembers each item's latest values, so the order of arrival does not matter.
ops.publish = {
  types = { 'hash' },
  apply = function(keys, args, batch)
    for i = 1, #args, 5 do
      local id, time, published, lists, listed_at = unpack(args, i, i + 4)
      local stored = redis.call('HGET', keys[1], id)
      local item = stored and cmsgpack.unpack(stored) or { first = time, lists = {} }
      item.first = math.min(item.first, time)
      if published and time >= (item.stated_at or time) then
        item.published, item.stated_at = published, time
      end
      if listed_at >= (item.listed_at or listed_at) then
        for _, list in ipairs(item.lists) do redis.call('ZREM', batch.tag .. list, id) end
        item.lists, item.listed_at = {}, listed_at
        for _, list in ipairs(lists) do
          if in_this_shard[batch.tag .. list] then table.insert(item.lists, list) end
        end
      end
      for _, list in ipairs(item.lists) do
        redis.call('ZADD', batch.tag .. list, item.published or item.first, id)
      end
      redis.call('HSET', keys[1], id, cmsgpack.pack(item))
    end
  end,
}
