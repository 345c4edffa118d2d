-- Each arm's users, buyers and revenue, which store/conversions.py describes. A user's key holds
-- { arms, baskets }: by arm's name { start, end, purchases }, and a list of { time, purchases,
-- amount }. An arm's sums are the fields `uBUCKET`, `bBUCKET` and `rBUCKET`.

-- An op whose rows start with (user's key, bucket). It calls `change(arms, baskets, add, row's
-- index)`, and stores the user if that returns true. `add(arm's name, kind, amount)` adds to a sum.
-- MGET and SET take a key of any type, so the users' keys need no check.
local function conversions_op(width, change)
  local function apply(keys, args, batch)
    local sums, bucket, seconds = {}, nil, integer(CONVERSION_DAYS * 86400)
    local function add(name, kind, amount)
      if not sums[name] then sums[name] = {} end
      sums[name][kind .. bucket] = (sums[name][kind .. bucket] or 0) + amount
    end
    for from = 1, #args, WARM * width do
      local users, written = {}, {}
      for i = from, math.min(from + WARM * width - 1, #args), width do
        users[#users + 1] = batch.tag .. args[i]
      end
      for row, stored in ipairs(redis.call('MGET', unpack(users))) do
        local key, at = users[row], from + (row - 1) * width
        stored = written[key] or stored
        local user = stored and cmsgpack.unpack(stored) or { {}, {} }
        bucket = args[at + 1]
        if change(user[1], user[2], add, args, at + 2) then
          written[key] = cmsgpack.pack(user)
          redis.call('SET', key, written[key], 'EX', seconds)
        end
      end
    end
    for name, amounts in pairs(sums) do
      local key, fields, totals = keys[1] .. ':' .. name, {}, {}
      for field in pairs(amounts) do fields[#fields + 1] = field end
      for i, old in ipairs(bulk('HMGET', key, fields)) do
        totals[2 * i - 1] = fields[i]
        totals[2 * i] = (old or 0) + amounts[fields[i]]
      end
      bulk('HSET', key, totals)
      redis.call('SADD', keys[1], name)
    end
  end
  return { types = { 'set' }, apply = apply }
end

local function in_period(arm, basket) return arm[1] <= basket[1] and basket[1] < arm[2] end

local function count_basket(name, arm, basket, add)
  local was_buyer = arm[3] > 0
  arm[3] = arm[3] + basket[2]
  if was_buyer ~= (arm[3] > 0) then add(name, 'b', was_buyer and -1 or 1) end
  add(name, 'r', basket[3])
end

-- The rest of a row: arms' names, and the start and the end of a period.
ops.in_arms = conversions_op(5, function(arms, baskets, add, args, at)
  local start, stop, changed = args[at + 1], args[at + 2], false
  for _, name in ipairs(args[at]) do
    local old = arms[name] or { start, start, 0 }
    if start < old[1] or stop > old[2] then
      if not arms[name] then add(name, 'u', 1) end
      local arm = { math.min(start, old[1]), math.max(stop, old[2]), old[3] }
      for _, basket in ipairs(baskets) do
        if in_period(arm, basket) and not in_period(old, basket) then
          count_basket(name, arm, basket, add)
        end
      end
      arms[name], changed = arm, true
    end
  end
  return changed
end)

-- The rest of a row: a list of baskets. A retraction has negative numbers.
ops.bought = conversions_op(3, function(arms, baskets, add, args, at)
  for _, basket in ipairs(args[at]) do
    for name, arm in pairs(arms) do
      if in_period(arm, basket) then count_basket(name, arm, basket, add) end
    end
    baskets[#baskets + 1] = basket
    if #baskets > CONVERSION_BASKETS then table.remove(baskets, 1) end
  end
  return true
end)
