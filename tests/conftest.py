import os
from pathlib import Path

import pytest
from hypothesis import settings

from mpirna.tools.gatk_install import installed_command
from mpirna.tools.locate import chosen_path
from tests.pipelines import Dataset, PublicData

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

os.environ |= {
    "NO_GCE_CHECK": "true",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
}

PUBLIC_DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def gatk():
    path = chosen_path("gatk", None) or installed_command()
    assert path.exists(), "GATK is missing: run bin/setup"
    return path


@pytest.fixture(scope="session")
def public_data(gatk, tmp_path_factory):
    if not PUBLIC_DATA.exists() and not os.environ.get("CI"):
        pytest.skip("left out: it needs the public data in ../shared/data")
    assert PUBLIC_DATA.exists(), f"{PUBLIC_DATA} is missing"
    return PublicData(PUBLIC_DATA, tmp_path_factory.mktemp("public"), gatk)


@pytest.fixture(scope="session")
def toy(gatk, tmp_path_factory):
    return Dataset.simulated(tmp_path_factory.mktemp("toy"), gatk)
