-- If KEYS[1] holds the token ARGV[1], let it last ARGV[2] more seconds. With 0, that ends it.
if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end
return redis.call('EXPIRE', KEYS[1], ARGV[2])
