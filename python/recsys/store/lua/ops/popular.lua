-- Each day's counts, and the feed of their changes, which store/popular.py describes.
-- The feed keeps about this many changed counts, in at most this many entries.
local FEED_COUNTS, FEED_ENTRIES = 200000, 1000

-- Rows of (the day's key, when that expires, day, cell, amount). The key is the feed.
ops.popular = {
  types = { 'stream' },
  row_key = 'hash',
  width = 5,
  apply = function(keys, args, batch)
    local by_key, changes, size = {}, {}, 0
    for i = 1, #args, 5 do
      local key, expiry, day, cell, amount = unpack(args, i, i + 4)
      if expiry > batch.now then
        if not by_key[key] then
          by_key[key] = { expiry = expiry, cells = {}, amounts = {}, places = {} }
          changes[#changes + 1] = { day, by_key[key].cells, by_key[key].amounts }
        end
        local change = by_key[key]
        local place = change.places[cell]
        if not place then
          place, size = #change.cells + 1, size + 1
          change.places[cell], change.cells[place], change.amounts[place] = place, cell, 0
        end
        change.amounts[place] = change.amounts[place] + amount
      end
    end
    if size == 0 then return end
    local kept = math.max(2, math.min(FEED_ENTRIES, math.floor(FEED_COUNTS / size)))
    local id = redis.call('XADD', keys[1], 'MAXLEN', kept, '*', 'days', cmsgpack.pack(changes))
    for key, change in pairs(by_key) do
      local old, fields = bulk('HMGET', key, change.cells), { '', id }
      for i, cell in ipairs(change.cells) do
        fields[2 * i + 1] = cell
        fields[2 * i + 2] = integer((old[i] or 0) + change.amounts[i])
      end
      bulk('HSET', key, fields)
      redis.call('EXPIREAT', key, integer(change.expiry))
    end
  end,
}
