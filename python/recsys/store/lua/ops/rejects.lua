-- Keys: the dead letters, the job's state. Arguments: how many were rejected, then the newest.
ops.reject = {
  types = { 'list', 'hash' },
  apply = function(keys, args)
    redis.call('HINCRBY', keys[2], 'rejects', args[1])
    bulk('LPUSH', keys[1], args[2])
    redis.call('LTRIM', keys[1], 0, DEAD_LETTERS - 1)
  end,
}
