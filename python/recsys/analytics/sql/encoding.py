"""A view's rows as JSON."""

import msgspec

#: Decimals are written as numbers, with all their digits.
ENCODER = msgspec.json.Encoder(decimal_format="number", enc_hook=str)
