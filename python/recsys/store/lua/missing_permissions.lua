#!lua flags=no-writes,allow-stale
-- The ACL rules that this user lacks. ARGV: key patterns, separated by spaces, and then commands.
local missing, usable = {}, nil
for pattern in ARGV[1]:gmatch('%S+') do
  if redis.acl_check_cmd('SET', pattern, '', 'GET') then usable = pattern
  else missing[#missing + 1] = '~' .. pattern end
end
-- Where SET is refused on every key, either the command or the keys are missing.
if not usable then return { '+set', 'or', unpack(missing) } end
-- Redis looks for keys among the arguments, so there must be enough of them.
for i = 2, #ARGV do
  local key = ARGV[i]:find('^EVAL') and '0' or usable
  if not redis.acl_check_cmd(ARGV[i], key, key, key, key, key) then
    missing[#missing + 1] = '+' .. ARGV[i]
  end
end
return missing
