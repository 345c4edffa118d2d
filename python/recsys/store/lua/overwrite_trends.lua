-- Overwrite the start of a segment, wherever it is by now, unless someone else has changed it.
local segment, old, new = unpack(ARGV)
local sealed = redis.call('HGET', KEYS[3], segment)
local text = sealed or redis.call('GET', KEYS[2]) or ''
if text:sub(1, #old) ~= old then return 0 end
if sealed then redis.call('HSET', KEYS[3], segment, new .. text:sub(#old + 1))
else redis.call('SETRANGE', KEYS[2], 0, new) end
redis.call('INCRBY', KEYS[4], 1)
return 1
