import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from recsys.errors import InputError
from recsys.importing.vector_columns import read_vectors
from recsys.tables.sources import expand
from recsys.tables.table import ImportStats, ReadOptions
from tests.tables.reading import saved

VECTORS = {"007": [0.5, -2.125], "a:b": [1.0, 0.001953125]}


def read(path, ids=None):
    account = ImportStats()
    vectors = read_vectors(
        expand(str(path))[0], ReadOptions(), account, ids and expand(str(ids))[0]
    )
    faults = {each.line: each.reason for each in account.rejected}
    return dict(zip(vectors.ids, vectors.matrix.tolist(), strict=True)), faults


@pytest.mark.parametrize(
    "text",
    [
        "007:0.5 -2.125\na:b:1 1.953125E-3\n",
        "\ufeff007: 0,5  -2,125\r\n\r\na:b:1 0,001953125",
        "2 2\n007 0.5 -2.125\na:b 1 0.001953125\n",
        "007,0.5,-2.125\na:b,1,0.001953125\n",
        "Title\nnote;d1;d0;Item ID\nx;-2,125;0,5;007\ny;0,001953125;1;a:b\n",
        'id,embedding\n007,"[0.5, -2.125]"\na:b,"[1,0.001953125]"\n',
        "007\t0.5 -2.125\na:b\t1 0.001953125\n",
        '{"id": "007", "vector": [0.5, -2.125]}\n{"id": "a:b", "vector": [1, 0.001953125]}',
    ],
)
def test_vectors_in_text(tmp_path, text):
    assert read(saved(tmp_path, text)) == (VECTORS, {})


def test_vectors_in_parquet(tmp_path):
    pq.write_table(pa.table({"id": [*VECTORS], "features": [*VECTORS.values()]}), tmp_path / "v")
    assert read(tmp_path / "v") == (VECTORS, {})


def test_an_array_takes_ids_from_a_file_or_its_row_numbers(tmp_path):
    np.save(path := tmp_path / "v.npy", np.array([*VECTORS.values()]))
    assert read(path, saved(tmp_path, "007\r\na:b\r\n")) == (VECTORS, {})
    assert list(read(path)[0]) == ["0", "1"]
    with pytest.raises(InputError, match="2 rows, but there are 3 ids"):
        read(path, saved(tmp_path, "id\n007\na:b"))


def test_a_pickled_array_is_not_loaded(tmp_path):
    np.save(tmp_path / "v.npy", np.array([[{}]]))
    with pytest.raises(InputError, match="plain values"):
        read(tmp_path / "v.npy")


def test_a_bad_vector_costs_only_itself(tmp_path):
    assert read(saved(tmp_path, "a:1\nb:1 2\nc:1 x\nd:1e99 2\n:1 2\ne:\n")) == (
        {"b": [1, 2]},
        {
            1: "vector does not have 2 numbers, as the others do",
            3: "vector holds something that is not a number",
            4: "id has a gap or NaN in its vector",
            5: "id is missing",
            6: "vector is missing",
        },
    )


@pytest.mark.parametrize("text", ["userId,movieId,rating,time\n1,2,3,4", "0.1234,0.5,0.7"])
def test_other_tables_do_not_pass_for_vectors(tmp_path, text):
    with pytest.raises(InputError, match="column"):
        read(saved(tmp_path, text))
