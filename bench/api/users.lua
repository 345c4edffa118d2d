-- For wrk: each request is for another user. Arguments: a path with %d, the first user, how many.
local path, user, count
function init(args) path, user, count = args[1], tonumber(args[2]), tonumber(args[3]) end
function request()
  user = (user + 7919) % count
  return wrk.format(nil, path:format(user))
end
