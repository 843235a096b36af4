import os
from pathlib import Path

import pytest
from hypothesis import settings

from mpirna.formats.genome import Genome
from mpirna.simulation.plate import Plate, simulate_plate
from mpirna.tools.gatk_install import installed_command
from mpirna.tools.locate import chosen_path
from tests.pipelines import Dataset, PublicData
from tests.studies import Study, public_studies, rows_of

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


@pytest.fixture(scope="session")
def studies(public_data):
    return public_studies(public_data)


@pytest.fixture(scope="session")
def plate(toy):
    """Four small cells on the toy genome."""
    genome = Genome.open(toy.work / "clean.fa")
    sheet = simulate_plate(genome, toy.gtf, Plate(cells=4, mean_pairs=900, size_sigma=0.3), toy.work)
    return Study(toy, {name: [toy.work / file for file in files] for name, *files in rows_of(sheet)[1:]})
