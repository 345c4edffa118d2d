-- Replace the sorted set KEYS[1] in one step. ARGV is its TTL, then scores and members.
redis.call('UNLINK', KEYS[1])
if #ARGV > 1 then
  redis.call('ZADD', KEYS[1], unpack(ARGV, 2))
  redis.call('EXPIRE', KEYS[1], ARGV[1])
end
