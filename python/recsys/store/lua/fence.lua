-- Apply one batch to one shard, with the job's cursor. The protocol is in fence.py.
local cursors, clocks, state, seen, expiry, paused = unpack(KEYS)
local partition, from, to = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])

local reason = redis.call('GET', paused)
if reason then return { 'paused', reason } end
local dirty, fingerprint, used, mark =
  unpack(redis.call('HMGET', state, 'dirty', 'fingerprint', 'records', 'erasure'))
if (fingerprint or used) and (fingerprint or '') ~= ARGV[5] then return { 'cursor', -1 } end
if ARGV[6] ~= '' and mark ~= ARGV[6] then return { 'cursor', -1 } end
if tonumber(dirty or 0) ~= 0 then return { 'dirty' } end
local cursor = tonumber(redis.call('HGET', cursors, partition) or 0)
if cursor ~= from then return { 'cursor', cursor } end

local batch = cmsgpack.unpack(ARGV[4])
local function misfit(key, wanted)
  local found = redis.call('TYPE', key).ok
  return found ~= 'none' and found ~= wanted and { 'type', key, found, wanted }
end
for _, write in ipairs(batch.writes) do
  local op = ops[write.op]
  if not op then return { 'op', write.op } end
  for i, wanted in ipairs(op.types) do
    local wrong = misfit(write.keys[i], wanted)
    if wrong then return wrong end
  end
  local checked
  for i = 1, op.row_key and #write.args or 0, op.width or 1 do
    local key = batch.tag .. write.args[i]
    local wrong = key ~= checked and misfit(key, op.row_key)
    if wrong then return wrong end
    write.args[i], checked = key, key
  end
end

local now = redis.call('TIME')[1]
batch.now = tonumber(now)
redis.call('HINCRBY', state, 'dirty', 1)
if not fingerprint then redis.call('HSET', state, 'fingerprint', ARGV[5], 'started', now) end
batch.watermark = tonumber(redis.call('HGET', state, 'watermark') or -math.huge)
local added = 0
if to > from then
  local clock = math.max(advance_clocks(clocks, partition, batch), batch.time, batch.watermark)
  local held = batch.live and batch.now + batch.retention or 0
  added = drop_repeats(batch.writes, seen, expiry, batch.retention, clock, held)
  note_lateness(state, batch)
  redis.call('HSET', cursors, partition, ARGV[3])
  redis.call('HINCRBY', state, 'records', integer(batch.records))
end

local function apply(sweeps)
  for _, write in ipairs(batch.writes) do
    if (write.sweep or false) == sweeps and (sweeps or #write.args > 0) then
      ops[write.op].apply(write.keys, write.args, batch)
    end
  end
end
-- Rows meet the watermark as it stood before them; sweeps, the one that they lead to.
apply(false)
local least = batch.ends and least_clock(cursors, clocks, batch.ends, batch.now)
if least and least > batch.watermark then
  batch.watermark = least
  redis.call('HSET', state, 'watermark', least)
end
if batch.ends then forget_ids(seen, expiry, batch, 2 * added + 20000) end
apply(true)
redis.call('HINCRBY', state, 'dirty', -1)
return { 'cursor', to }
