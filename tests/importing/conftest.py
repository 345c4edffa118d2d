import pytest

from tests.importing.imported import Folder


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)
