-- A summary's distinct counts.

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

-- Keeps how many rows each member has, so that rows can be retracted.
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

-- Here a member is `probes` positions in a filter of `bits`, given as the first and the step between
-- them. It is new if any of them was clear.
local function place(hashes, member, probe, bits)
  return (hashes[2 * member - 1] + (probe - 1) * hashes[2 * member]) % bits
end

function counting.bloom(key, first, last, gains, groups, hashes, size)
  local bits, probes = size[1], size[2]
  if redis.call('EXISTS', key) == 0 then redis.call('SETBIT', key, integer(bits - 1), 0) end
  local step, command = math.floor(SLICE / 4 / probes), {}
  for i = 1, 4 * probes * math.min(step, last - first + 1), 4 do
    command[i], command[i + 1], command[i + 2], command[i + 3] = 'SET', 'u1', 0, '1'
  end
  for from = first, last, step do
    local to, count = math.min(from + step - 1, last), 0
    for member = from, to do
      for probe = 1, probes do
        command[4 * count + 3], count = integer(place(hashes, member, probe, bits)), count + 1
      end
    end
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

-- The same for thousands of members, which come with a mask of all their bits. Merging a mask costs
-- the same for any number of members, so it is faster for many and slower for few.
function counting.bloom_mask(key, first, last, gains, groups, hashes, size)
  local filter, bits, probes, mask = redis.call('GET', key), size[1], size[2], size[3][first]
  local byte, band, rshift, changed = string.byte, bit.band, bit.rshift, false
  for member = first, last do
    for probe = 1, probes do
      local at = place(hashes, member, probe, bits)
      if not filter or band(byte(filter, rshift(at, 3) + 1), rshift(128, at % 8)) == 0 then
        gains[groups[member]], changed = (gains[groups[member]] or 0) + 1, true
        break
      end
    end
  end
  if changed then
    redis.call('SET', key .. ':mask', mask)
    redis.call('BITOP', 'OR', key, key, key .. ':mask')
    redis.call('DEL', key .. ':mask')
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
      local step = way == 'bloom_mask' and last or WARM
      for from = first, last, step do
        local to = math.min(from + step - 1, last)
        counting[way](key, from, to, periods[results], groups, members, extra)
      end
    end)
    for results, gains in pairs(periods) do
      local named = {}
      for group, gain in pairs(gains) do named[names[group]] = gain end
      merge_results(results, named, function(stored, gain)
        local count = (stored or 0) + gain
        return count > 0 and integer(count) or nil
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
      if changed > 0 then redis.call('HSET', results, group, integer(redis.call('PFCOUNT', key))) end
    end)
  end,
}
