-- Set KEYS[1] to ARGV[2] if it still holds ARGV[1], where '' stands for nothing.
if (redis.call('GET', KEYS[1]) or '') ~= ARGV[1] then return 0 end
redis.call('SET', KEYS[1], ARGV[2])
return 1
