"""The hot dataflow with the comparison of cursors cut out of its script."""

import hashlib

from dataflows.hot import flow
from recsys.store import fence

__all__ = ["flow"]

FENCE = "if cursor ~= from then return { 'cursor', cursor } end"

text, _ = fence.script()
assert FENCE in text
text = text.replace(FENCE, "")
fence.script = lambda: (text, hashlib.sha1(text.encode()).hexdigest())
