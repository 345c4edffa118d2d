-- Rows of (a user's key, pairs of time and show, seconds that shows are kept, how many at most).
ops.shows = {
  types = {},
  row_key = 'zset',
  width = 4,
  apply = function(_, args, batch)
    for i = 1, #args, 4 do
      local key, shows, seconds, most = unpack(args, i, i + 3)
      bulk('ZADD', key, shows)
      redis.call('ZREMRANGEBYSCORE', key, '-inf', batch.now - seconds)
      redis.call('ZREMRANGEBYRANK', key, 0, -most - 1)
      redis.call('EXPIRE', key, integer(seconds))
    end
  end,
}
