import shutil

import pytest

from relgate.importers.therock.plan import import_therock
from relgate.importers.therock.section import Choices
from tests.support.therock import SMALL_CHECKOUT, plan_of


@pytest.fixture(scope="session")
def imported():
    return import_therock(SMALL_CHECKOUT, Choices())


@pytest.fixture(scope="session")
def plan(imported):
    return plan_of(imported)


@pytest.fixture
def checkout(tmp_path):
    """A copy that a test may change."""
    return shutil.copytree(SMALL_CHECKOUT, tmp_path / "The Rock")
