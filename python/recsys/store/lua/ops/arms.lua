-- A bucket that has had no row for this long forgets its users. Its sums stay.
local ARM_USERS_SECONDS = 90 * 86400

-- Rows of (set of the bucket's users, arm, bucket, items shown, items clicked, users).
-- Keys: the list of arms, and this arm's sums.
ops.arm = {
  types = { 'zset', 'hash' },
  row_key = 'set',
  width = 6,
  apply = function(keys, args)
    local shown, users = 0, 0
    for i = 1, #args, 6 do
      local set, _, bucket, more, clicked, marks = unpack(args, i, i + 5)
      local new = 0
      for first = 1, #marks, SLICE do
        new = new + redis.call('SADD', set, unpack(marks, first, math.min(first + SLICE - 1, #marks)))
      end
      redis.call('EXPIRE', set, ARM_USERS_SECONDS)
      if more ~= 0 then redis.call('HINCRBY', keys[2], 's' .. bucket, more) end
      if clicked ~= 0 then redis.call('HINCRBY', keys[2], 'c' .. bucket, clicked) end
      shown, users = shown + more, users + new
    end
    redis.call('HINCRBY', keys[2], 'users', users)
    redis.call('ZINCRBY', keys[1], shown, args[2])
  end,
}
