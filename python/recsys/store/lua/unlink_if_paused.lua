-- If the pause KEYS[1] still has the token ARGV[1], extend it by ARGV[2] seconds and delete the
-- other keys. Returns whether it did.
if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end
redis.call('EXPIRE', KEYS[1], ARGV[2])
redis.call('UNLINK', unpack(KEYS, 2))
return 1
