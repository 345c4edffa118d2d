import pyarrow as pa
import pytest

from recsys.export.to_database import write_database
from tests.support.databases import execute

LISTS = pa.table(
    {"user_id": ["u", "u"], "item_id": ["a", "b"], "rank": [1, 2], "score": [2.0, 1.0]}
)
WITHOUT_A_KEY = "CREATE TABLE recommendations (user_id text, item_id text, rank int, score float8)"


@pytest.mark.parametrize("before", [[], [WITHOUT_A_KEY]])
def test_an_export_to_postgresql_works_under_a_publication_for_all_tables(postgres, before):
    execute(postgres, "CREATE PUBLICATION everything FOR ALL TABLES", *before)
    write_database(postgres, LISTS)
    write_database(postgres, LISTS.slice(0, 1))
    assert execute(postgres, "SELECT item_id FROM recommendations") == [("a",)]
