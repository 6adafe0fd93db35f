import pytest

from tests.support.gatehouse import Gatehouse


@pytest.fixture
def house(tmp_path, database_url):
    """Each test here runs on SQLite and on PostgreSQL."""
    with Gatehouse(tmp_path, database_url) as made:
        yield made
