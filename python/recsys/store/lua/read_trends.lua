-- The head, then the text from a position on: to the end of its segment.
local head = redis.call('GET', KEYS[1])
local segment, offset, open = tonumber(ARGV[1]), ARGV[2], head and cjson.decode(head)[2] or 0
if segment >= open then return { head, redis.call('GETRANGE', KEYS[2], offset, -1) } end
local text = redis.call('HGET', KEYS[3], segment) or ''
return { head, text:sub(offset + 1) }
