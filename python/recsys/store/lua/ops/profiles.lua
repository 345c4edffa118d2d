-- A profile is JSON rows of [item, time, action?, value?, id?], each followed by a comma.
local PROFILE_STEP = 32768

-- How many older rows of an item and action are kept too: of each, and in all.
local REPEATS_EACH, REPEATS = 20, 2000

-- Keep the newest row of each item and action, for the newest `limit` items, and the newest repeats.
local function compact_profile(key, limit)
  local rows = cjson.decode('[' .. redis.call('GET', key) .. '0]')
  rows[#rows] = nil
  for i, row in ipairs(rows) do rows[i] = { row, row[2], i } end
  table.sort(rows, function(a, b) return a[2] > b[2] or (a[2] == b[2] and a[3] > b[3]) end)
  local actions, items, kept, repeats = {}, 0, {}, 0
  for _, entry in ipairs(rows) do
    local item, action = entry[1][1], entry[1][3] or ''
    if not actions[item] and items < limit then actions[item], items = {}, items + 1 end
    -- Actions are users' text, so their number needs a bound too; each item keeps one row.
    local known = actions[item]
    local earlier = known and known[action]
    if known and not earlier and (#kept - repeats < 3 * limit or not next(known)) then
      known[action] = { time = entry[2], repeats = 0 }
      kept[#kept + 1] = entry[1]
    elseif earlier and earlier.time ~= entry[2] and earlier.repeats < REPEATS_EACH and repeats < REPEATS then
      earlier.time, earlier.repeats, repeats = entry[2], earlier.repeats + 1, repeats + 1
      kept[#kept + 1] = entry[1]
    end
  end
  local oldest_first = {}
  for i = 1, #kept do oldest_first[i] = cjson.encode(kept[#kept + 1 - i]) end
  local text = table.concat(oldest_first, ',') .. ','
  -- Blanks carry a profile past a step that is near, or each repeat would compact it again.
  local room = PROFILE_STEP - #text % PROFILE_STEP
  redis.call('SET', key, room < PROFILE_STEP / 4 and text .. string.rep(' ', room) or text)
end

-- Rows of (key, JSON rows). The limits are those that store/profiles.py states.
ops.profile = {
  types = {},
  row_key = 'string',
  width = 2,
  apply = function(_, args)
    local seconds = tostring(PROFILE_SECONDS)
    for i = 1, #args, 2 do
      local key, rows = args[i], args[i + 1]
      local size = redis.call('APPEND', key, rows)
      if size % PROFILE_STEP < #rows then compact_profile(key, PROFILE_ITEMS) end
      redis.call('EXPIRE', key, seconds)
    end
  end,
}
