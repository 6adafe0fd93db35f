import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text

from relgate.core.errors import RefusedError
from relgate.store.migrations import migrate
from relgate.store.tables import metadata
from tests.support.gatehouse import report


def test_the_migrations_equal_the_schema(house):
    with house.services.database.read() as sql:
        context = MigrationContext.configure(sql, opts={"compare_type": True})

        assert compare_metadata(context, metadata) == []


def test_starting_again_keeps_the_installation(house):
    assert migrate(house.services.database) == house.services.installation


def test_a_newer_database_is_refused_untouched(house):
    database = house.services.database
    with database.write() as sql:
        sql.execute(text("UPDATE alembic_version SET version_num = '9999'"))

    with pytest.raises(RefusedError, match="from a newer relgate"):
        migrate(database)

    with database.read() as sql:
        assert sql.scalar(text("SELECT version_num FROM alembic_version")) == "9999"


def test_any_test_name_can_be_stored_and_found(house):
    house.plan("product: demo\nsuites: {blas: {kind: gpu-test, commands: [run]}}")
    house.host("a", "gfx942")
    name = "t['); DROP TABLE jobs; --%_\0é" + "x" * 10_000
    candidate = house.submit()

    house.work(lambda spec: report(failed=[name]))

    assert house.gate(candidate)["verdict"] == "blocked"
    assert len(house.get("/v1/products/demo/history", test=name)["runs"]) == 1
