"""What a source makes of a request."""

from collections.abc import Callable

from msgspec import Struct

from recsys.serve.state.item_rows import Numbers, Rows


class Candidates(Struct, frozen=True):
    #: Its candidates, all of them open to the request.
    rows: Rows
    #: For any rows, a column for each of the source's signals.
    signals: Callable[[Rows], Numbers]
