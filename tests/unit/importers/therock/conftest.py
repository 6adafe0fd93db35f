import shutil
from pathlib import Path

import pytest

from relgate.importers.therock.plan import import_therock
from relgate.importers.therock.section import Choices
from tests.support.therock import plan_of

CHECKOUT = Path(__file__).with_name("checkout")


@pytest.fixture(scope="session")
def imported():
    return import_therock(CHECKOUT, Choices())


@pytest.fixture(scope="session")
def plan(imported):
    return plan_of(imported)


@pytest.fixture
def checkout(tmp_path):
    """A copy that a test may change."""
    return shutil.copytree(CHECKOUT, tmp_path / "The Rock")
