-- Rows of (arm, bucket, items shown, items clicked, users), at most one for each bucket.
-- Keys: the list of arms, and this arm's sums and users.
ops.arm = {
  types = { 'zset', 'hash', 'set' },
  apply = function(keys, args)
    local fields, amounts, digests, shown = {}, {}, {}, 0
    for i = 1, #args, 5 do
      local n, bucket = #fields, args[i + 1]
      fields[n + 1], amounts[n + 1] = 's' .. bucket, args[i + 2]
      fields[n + 2], amounts[n + 2] = 'c' .. bucket, args[i + 3]
      for _, digest in ipairs(args[i + 4]) do digests[#digests + 1] = digest end
      shown = shown + args[i + 2]
    end
    local old, sums = bulk('HMGET', keys[2], fields), {}
    for i = 1, #fields do
      sums[2 * i - 1], sums[2 * i] = fields[i], integer((old[i] or 0) + amounts[i])
    end
    bulk('HSET', keys[2], sums)
    local known = redis.call('SCARD', keys[3])
    bulk('SADD', keys[3], digests)
    redis.call('HINCRBY', keys[2], 'users', redis.call('SCARD', keys[3]) - known)
    redis.call('EXPIRE', keys[3], ARM_USERS_SECONDS)
    redis.call('ZINCRBY', keys[1], shown, args[1])
  end,
}
