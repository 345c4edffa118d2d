-- The primitive `catalogue` with no fence: an edit may be applied any number of times.
ops.catalogue.apply(KEYS, cmsgpack.unpack(ARGV[1]))
