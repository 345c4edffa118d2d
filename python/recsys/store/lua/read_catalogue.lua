-- Keys: items, changes. Of at most ARGV[2] items that changed after the number ARGV[1]: how many
-- they are, their last number, and a msgpack list of their entries.
local ids = redis.call('ZRANGE', KEYS[2], '(' .. ARGV[1], '+inf', 'BYSCORE', 'LIMIT', 0, ARGV[2])
if #ids == 0 then return { 0, ARGV[1], cmsgpack.pack({}) } end
local entries = {}
for _, entry in ipairs(redis.call('HMGET', KEYS[1], unpack(ids))) do
  entries[#entries + 1] = entry or nil  -- A rebuild may have deleted it.
end
local list = struct.pack('>BI4', 0xDD, #entries) .. table.concat(entries)
return { #ids, redis.call('ZSCORE', KEYS[2], ids[#ids]), list }
