import pytest

from recsys.errors import InputError
from recsys.tables.user_ids import read_users
from tests.tables.reading import saved


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("007\nuser\n", ["007", "user"]),
        ("ann\nuser\nbob", ["ann", "user", "bob"]),
        ('\ufeffUser ID\r\n"007"\r\n\r\n user\r\n="007"', ["007", "user"]),
        ('To erase\n\nemail;user_id\n"a@x.test";007\nB@x.test;\n', ["007", "b@x.test"]),
        ('{"user": "007"}\n{"user": "user"}\n', ["007", "user"]),
        ("auth0|7\nauth0|8\n", ["auth0|7", "auth0|8"]),
        ("user|name\n7|Ann\n", ["7"]),
        ("A title\n\ncustomer_id\n17850.0\n13047.0\n", ["17850", "13047"]),
        ("", []),
    ],
)
def test_users_are_read_from_a_file_as_people_save_it(tmp_path, text, ids):
    assert read_users(str(saved(tmp_path, text, "users"))) == ids


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("ann,a@x.test\n", "several columns"),
        ("ann\nbob\neve,zoe\n", "line 3"),
        ("user\n7.11E+12\n", "rounded by a spreadsheet"),
    ],
)
def test_no_user_is_left_out_in_silence(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read_users(str(saved(tmp_path, text, "users")))
