-- Merge edits into the catalogue, which store/catalogue.py describes.
-- Keys: head, items, changes. Rows of (id, msgpack of [field -> value, field -> time]), with a
-- third map, property -> time, where properties were set or removed one by one.
-- Each field and each property keeps the value with the latest time, so the order of arrival does
-- not matter. The time of the field `properties` is that of their last replacement as a whole.
local function merge_properties(old, new)
  local values, times, replaced = old[1].properties or {}, old[3] or {}, old[2].properties
  local stated, at = new[1].properties or {}, new[2].properties
  if at and at >= (replaced or at) then
    for name, edited in pairs(times) do
      if edited <= at then times[name] = nil end
    end
    for name in pairs(values) do
      if not times[name] then values[name] = nil end
    end
    for name, value in pairs(stated) do
      if not times[name] then values[name] = value end
    end
    old[2].properties = at
  end
  for name, edited in pairs(new[3] or {}) do
    if edited >= (times[name] or replaced or edited) then
      values[name], times[name] = stated[name], edited
    end
  end
  -- An empty table would be packed as a list.
  old[1].properties, old[3] = next(values) and values or nil, next(times) and times or nil
  new[2].properties = nil
end

ops.catalogue = {
  types = { 'string', 'hash', 'zset' },
  apply = function(keys, args)
    local head, items, changes = unpack(keys)
    local time = redis.call('TIME')
    -- Numbers come from the clock, so they go on rising after Redis has lost its last writes.
    local number = math.max(time[1] * 1e6 + time[2], tonumber(redis.call('GET', head)) or 0)
    local ids, latest, entries, numbered = {}, {}, {}, {}
    for i = 2, #args, 2 do ids[i / 2] = args[i - 1] end
    local before = bulk('HMGET', items, ids)
    for i = 1, #args, 2 do
      local id, edit = args[i], args[i + 1]
      local stored = latest[id] or before[(i + 1) / 2]
      if stored then
        local old, new = cmsgpack.unpack(stored), cmsgpack.unpack(edit)
        merge_properties(old, new)
        for field, at in pairs(new[2]) do
          if at >= (old[2][field] or at) then old[1][field], old[2][field] = new[1][field], at end
        end
        edit = cmsgpack.pack(old)
      end
      latest[id], entries[i], entries[i + 1] = edit, id, edit
      number = number + 1
      numbered[i], numbered[i + 1] = integer(number), id
    end
    bulk('HSET', items, entries)
    bulk('ZADD', changes, numbered)
    redis.call('SET', head, integer(number))
  end,
}
