-- Merge edits into the catalogue, which store/catalogue.py describes.
-- Keys: head, items, changes. Rows of (id, msgpack of [field -> value, field -> time]).
-- Each field keeps the value with the latest time, so the order of arrival does not matter.
ops.catalogue = {
  types = { 'string', 'hash', 'zset' },
  apply = function(keys, args)
    local head, items, changes = unpack(keys)
    local time = redis.call('TIME')
    -- Numbers come from the clock, so they go on rising after Redis has lost its last writes.
    local number = math.max(time[1] * 1e6 + time[2], tonumber(redis.call('GET', head)) or 0)
    local numbered = {}
    for i = 1, #args, 2 do
      local id, edit = args[i], args[i + 1]
      local stored = redis.call('HGET', items, id)
      if stored then
        local old, new = cmsgpack.unpack(stored), cmsgpack.unpack(edit)
        for field, at in pairs(new[2]) do
          if at >= (old[2][field] or at) then old[1][field], old[2][field] = new[1][field], at end
        end
        edit = cmsgpack.pack(old)
      end
      redis.call('HSET', items, id, edit)
      number = number + 1
      numbered[i], numbered[i + 1] = string.format('%d', number), id
    end
    bulk('ZADD', changes, numbered)
    redis.call('SET', head, string.format('%d', number))
  end,
}
