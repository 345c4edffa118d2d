-- Replace a sorted set in one step. ARGV: the TTL, and msgpack of [scores, members].
local list, args = cmsgpack.unpack(ARGV[2]), {}
for i, score in ipairs(list[1]) do args[2 * i - 1], args[2 * i] = score, list[2][i] end
redis.call('UNLINK', KEYS[1])
redis.call('ZADD', KEYS[1], unpack(args))
redis.call('EXPIRE', KEYS[1], ARGV[1])
