-- Rows of (member).
ops.sadd = {
  types = { 'set' },
  apply = function(keys, args) bulk('SADD', keys[1], args) end,
}
