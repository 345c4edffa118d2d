-- One step of moving a profile, whose two ends may be in different shards. With ARGV[1] 'add',
-- append the rows ARGV[2] to the profile KEYS[1]. Otherwise delete it, if it is still those rows.
if ARGV[1] == 'add' then return ops.profile.apply({}, { KEYS[1], ARGV[2] }) end
return redis.call('GET', KEYS[1]) == ARGV[2] and redis.call('DEL', KEYS[1]) or 0
