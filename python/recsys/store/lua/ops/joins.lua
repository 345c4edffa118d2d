-- A join's pending records, which store/joins.py describes. Python decides what matches: these
-- only keep each key's records together, and tell the outbox what a key held when it changed.
-- Keys: pending, due, closed, outbox, head.
local JOIN_TYPES = { 'hash', 'zset', 'set', 'stream', 'string' }
-- From a key with more bytes than this, expired records are removed as new ones come.
local LONG = 1024
-- A strict join's key takes no record past this many bytes, as each change reports all of them.
local FULL = 512 * 1024
-- Past this many keys, a join that is not strict keeps no record that is later than it allows.
local MOST_WITH_LATE = 1000000
-- The keys in one member of `due`, which expire in one step.
local DUE_KEYS = 500
-- A record's last bytes are its stamp and RECORD. A left record starts with an empty field.
local TAIL, ONE_RECORD = STAMP_DIGITS + 1, '[^' .. RECORD .. ']*' .. RECORD
local NEXT_IS_LEFT, FIELD_BYTE = RECORD .. FIELD, FIELD:byte()

local function stamp_of(value) return tonumber(value:sub(-TAIL, -2)) end

-- The keys in one outbox entry. Lua hashes a long string many times over while it builds it.
local ENTRY_KEYS = 64

local function to_outbox(keys, batch, kind, names, before, added)
  if #names == 0 then return end
  local time, id = redis.call('TIME'), redis.call('GET', keys[5]) or '0'
  for from = 1, #names, ENTRY_KEYS do
    local to, previous = math.min(from + ENTRY_KEYS - 1, #names), id
    -- Ids come from the clock, so they go on rising after Redis has lost its last writes.
    id = integer(math.max(time[1] * 1e6 + time[2], previous + 1))
    redis.call('XADD', keys[4], id .. '-0', 'previous', previous, 'kind', kind,
      'clock', batch.watermark, 'keys', table.concat(names, GROUP, from, to),
      'before', table.concat(before, GROUP, from, to),
      'added', added and table.concat(added, GROUP, from, to) or '')
  end
  redis.call('SET', keys[5], id)
end

-- Split a key's records into those still kept and those expired. A busy key never expires whole.
-- A right record whose partner goes would later seem to have had none. So given the `window`, those
-- that may lose theirs are reported now, with all left records, and stay with a mark of that.
local function split_expired(value, horizon, window)
  local kept, expired = {}, {}
  for record in value:gmatch(ONE_RECORD) do
    local stays, left = stamp_of(record) >= horizon, record:byte() == FIELD_BYTE
    local reported = window and (left or record:match('%-?%d+') / 60e6 < horizon + window)
    if reported or not stays then expired[#expired + 1] = record end
    if stays then
      kept[#kept + 1] = reported and not left and record:gsub(RIGHT .. '+', RIGHT .. RIGHT) or record
    end
  end
  return table.concat(kept), table.concat(expired)
end

-- Split a crowded key's records into the newest, starting at a left one if possible, and the rest.
local function split_newest(value, bytes)
  local cut = value:find(NEXT_IS_LEFT, -bytes, true) or value:find(RECORD, -bytes, true)
  return value:sub(cut + 1), value:sub(1, cut)
end

-- Records with an empty stamp are reported as unmatched, whatever else their key holds.
local function unstamped(records) return (records:gsub('%d+' .. RECORD, RECORD)) end

local function has_left(value) return value:byte() == FIELD_BYTE or value:find(NEXT_IS_LEFT, 1, true) end

-- Arguments: minutes kept, keys, their records, runs of (stamp, keys), each key's earliest time,
-- `effort`, the bytes from which a key is crowded, and a window for `split_expired` or false.
-- `effort` is the bytes of crowded keys to read before their oldest records expire early. With
-- false the join is strict: it reports as unmatched the records that do not fit in a FULL key, and
-- those of a new key whose time has already expired.
ops.join = {
  types = JOIN_TYPES,
  apply = function(keys, args, batch)
    local minutes, names, added, runs, times, effort, crowded, window = unpack(args)
    local now, closed, fields = batch.watermark / 60, {}, {}
    local changed, before, news, count, gone, records = {}, {}, {}, 0, {}, {}
    local any_closed = not effort and redis.call('EXISTS', keys[3]) == 1
    local full = effort and redis.call('HLEN', keys[1]) > MOST_WITH_LATE
    for from = 1, #names, WARM do
      local to, n = math.min(from + WARM - 1, #names), 0
      local stored = redis.call('HMGET', keys[1], unpack(names, from, to))
      for i = from, to do
        local old, value = stored[i - from + 1], added[i]
        if old then
          local stamp, old_stamp = value:sub(-TAIL), old:sub(-TAIL)
          if #old > LONG then
            local horizon, rest = math.min(now, stamp_of(stamp)) - minutes, nil
            local costly = effort and #old > crowded
            if costly then effort = effort - #old end
            if stamp_of(old:match(ONE_RECORD)) < horizon then
              old, rest = split_expired(old, horizon, window)
            elseif costly and effort < 0 then old, rest = split_newest(old, crowded / 2) end
            if rest then gone[#gone + 1], records[#gone + 1] = names[i], rest end
          end
          if stamp ~= old_stamp and stamp_of(old_stamp) > stamp_of(stamp) then
            value = value:sub(1, -TAIL - 1) .. old_stamp
          end
          value = old .. value
        elseif any_closed then
          closed[times[i]] = closed[times[i]] or redis.call('SISMEMBER', keys[3], times[i])
          if closed[times[i]] == 1 then
            gone[#gone + 1], records[#gone + 1], value = names[i], unstamped(value), nil
          end
        end
        if value and not effort and #value > FULL then
          local had = old and #old or 0
          local cut = math.max((value:find(RECORD, FULL, true)), had)
          if cut < #value then
            gone[#gone + 1], records[#gone + 1] = names[i], unstamped(value:sub(cut + 1))
            value, added[i] = value:sub(1, cut - TAIL) .. value:sub(-TAIL), added[i]:sub(1, cut - had)
          end
        end
        -- Right records alone make no row.
        if value and added[i] ~= '' and has_left(value) then
          count = count + 1
          changed[count], before[count], news[count] = names[i], old or '', added[i]
        end
        if value and (old or not full or times[i] >= now - minutes) then
          fields[n + 1], fields[n + 2], n = names[i], value, n + 2
        else
          if value and value:find(RIGHT, 1, true) then
            gone[#gone + 1], records[#gone + 1] = names[i], value
          end
          names[i] = ''
        end
      end
      if n > 0 then redis.call('HSET', keys[1], unpack(fields, 1, n)) end
    end
    local first = 1
    for i = 1, #runs, 2 do
      local stamp, last = runs[i], first + runs[i + 1] - 1
      for from = first, last, DUE_KEYS do
        local list = table.concat(names, GROUP, from, math.min(from + DUE_KEYS - 1, last))
        if full then list = list:gsub(GROUP .. '+', GROUP) end
        redis.call('ZADD', keys[2], 'GT', math.max(stamp, now), stamp .. GROUP .. list .. GROUP)
      end
      first = last + 1
    end
    to_outbox(keys, batch, 'change', changed, before, news)
    to_outbox(keys, batch, 'expiry', gone, records)
    batch.joined = #names
  end,
}

-- Arguments: minutes kept, what an expired key must contain to be reported, whether to close times,
-- and about how many keys to expire beyond twice those that the span added to.
ops.join_expiry = {
  types = JOIN_TYPES,
  apply = function(keys, args, batch)
    local minutes, wanted, closing, spare = unpack(args)
    local horizon = batch.watermark / 60 - minutes
    -- Expire keys faster than they are added, but do not block Redis for long.
    local budget = 2 * (batch.joined or 0) + spare
    local gone, records = {}, {}
    while budget > 0 do
      local due = redis.call('ZRANGE', keys[2], 0, 0, 'WITHSCORES')
      if not due[1] or tonumber(due[2]) >= horizon then break end
      local next_name = due[1]:gmatch('([^' .. GROUP .. ']+)' .. GROUP)
      local stamp, names, finished = next_name(), {}, {}
      local ending, n = string.format('%0' .. STAMP_DIGITS .. 'd', stamp) .. RECORD, 0
      for name in next_name do names[n + 1], n = name, n + 1 end
      for from = 1, #names, WARM do
        local to, count = math.min(from + WARM - 1, #names), 0
        local values = redis.call('HMGET', keys[1], unpack(names, from, to))
        for i = from, to do
          local value = values[i - from + 1]
          -- A key with a later stamp is in a later list too.
          if value and value:find(ending, -TAIL, true) then
            finished[count + 1], count = names[i], count + 1
            if value:find(wanted, 1, true) then
              gone[#gone + 1], records[#gone + 1] = names[i], value
              budget = budget - #value / LONG
            end
          end
        end
        if count > 0 then redis.call('HDEL', keys[1], unpack(finished, 1, count)) end
      end
      redis.call('ZREMRANGEBYRANK', keys[2], 0, 0)
      if closing then redis.call('SADD', keys[3], stamp) end
      budget = budget - #names - 10
    end
    to_outbox(keys, batch, 'expiry', gone, records)
  end,
}
