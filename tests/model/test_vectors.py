import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recsys.errors import InputError
from recsys.model.vectors import Vectors, blank, decode, encode

ids = st.lists(st.text("1\n\0þÿ漢", min_size=1, max_size=3), unique=True)


def numbered(names):
    return Vectors(names, np.arange(1, len(names) * 3 + 1, dtype=np.float32).reshape(-1, 3))


@settings(derandomize=True, deadline=None)
@given(ids, ids)
def test_a_file_gives_back_exactly_those_who_were_not_blanked(tmp_path_factory, names, erased):
    path, vectors = tmp_path_factory.getbasetemp() / "users.vec", numbered(names)
    path.write_bytes(b"".join(encode(vectors)))
    for name in erased:
        blank(path, [name])
    left = decode(path.read_bytes())
    assert left.ids == [name for name in names if name not in erased]
    np.testing.assert_array_equal(left.matrix, vectors.matrix[vectors.find(left.ids)])
    for name in set(names) & set(erased):
        assert vectors.matrix[vectors.rows[name]].tobytes() not in path.read_bytes()


@pytest.mark.parametrize("length", [0, 7, 40, -1])
def test_a_cut_file_is_refused(length):
    with pytest.raises(InputError, match="damaged"):
        decode(b"".join(encode(numbered(["a", "b"])))[:length])
