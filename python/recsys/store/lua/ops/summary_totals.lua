-- A summary's counts and sums.
local LIMB = 2 ^ 32

-- A total is a number, or four limbs of 32 bits and a scale, which add without rounding.
local function add_totals(totals, more)
  for i = 1, #more do
    local total, added = totals[i], more[i]
    if type(added) == 'number' then
      totals[i] = total + added
    else
      local carry = 0
      for limb = 1, 3 do
        local sum = total[limb] + added[limb] + carry
        carry = math.floor(sum / LIMB)
        total[limb] = sum - carry * LIMB
      end
      total[4] = total[4] + added[4] + carry
    end
  end
  return totals
end

-- Rows of (period, group, totals). The first total counts rows: at 0 the group goes.
ops.summary_totals = {
  types = { 'zset' },
  apply = function(keys, args)
    local periods = {}
    for i = 1, #args, 3 do
      local groups, group = periods[args[i]] or {}, args[i + 1]
      periods[args[i]] = groups
      groups[group] = groups[group] and add_totals(groups[group], args[i + 2]) or args[i + 2]
    end
    for period, groups in pairs(periods) do
      merge_results(result_key(keys[1], period, 'totals'), groups, function(stored, totals)
        if stored then totals = add_totals(cmsgpack.unpack(stored), totals) end
        return totals[1] ~= 0 and cmsgpack.pack(totals) or nil
      end)
    end
  end,
}
