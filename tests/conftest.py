import ctypes
import os
from functools import partial
from pathlib import Path

import mpi4py
import platformdirs
import pytest
from hypothesis import settings

from mpirna.formats.genome import Genome
from mpirna.simulation.plate import Plate, simulate_plate
from tests.droplets import Library
from tests.once import made_once
from tests.pipelines import Dataset, PublicData
from tests.quick_jvm import quick_gatk
from tests.studies import Study, public_studies, rows_of

# Tests import stages, and a process that has started MPI cannot run mpirun.
mpi4py.rc.initialize = False

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

os.environ |= {
    "NO_GCE_CHECK": "true",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    # Looking for other networks takes a start longer than all the rest.
    "OMPI_MCA_pml": "ob1",
}

PUBLIC_DATA = Path(__file__).parents[2] / "shared" / "data"
CLONE_NEWIPC = 0x08000000

if "PYTEST_XDIST_WORKER" in os.environ:
    # Tests look for leaked shared memory, and so must not see another worker's.
    assert ctypes.CDLL(None).unshare(CLONE_NEWIPC) == 0, "only root can run the tests in parallel"


def pytest_make_parametrize_id(val, argname):
    """Workers must agree on the tests' names, and gzip's bytes hold the time."""
    return argname if isinstance(val, bytes) else None


@pytest.fixture(scope="session")
def shared_folder(tmp_path_factory):
    """One for all workers."""
    own = tmp_path_factory.getbasetemp()
    return own.parent if "PYTEST_XDIST_WORKER" in os.environ else own


@pytest.fixture(scope="session")
def gatk():
    command, stock_options, our_options = quick_gatk(platformdirs.user_cache_path("mpirna-tests", ensure_exists=True))
    os.environ["STOCK_JAVA_OPTIONS"] = stock_options
    os.environ["MPIRNA_JAVA_OPTIONS"] = our_options
    return command


@pytest.fixture(scope="session")
def public_data(gatk, shared_folder):
    if not PUBLIC_DATA.exists() and not os.environ.get("CI"):
        pytest.skip("left out: it needs the public data in ../shared/data")
    assert PUBLIC_DATA.exists(), f"{PUBLIC_DATA} is missing"
    return PublicData(PUBLIC_DATA, shared_folder, gatk)


@pytest.fixture(scope="session")
def toy(gatk, shared_folder):
    return Dataset.simulated(shared_folder / "toy", gatk)


@pytest.fixture(scope="session")
def studies(public_data):
    return public_studies(public_data)


@pytest.fixture(scope="session")
def plate(toy):
    """Four small cells on the toy genome."""
    genome, cells = Genome.open(toy.work / "clean.fa"), Plate(cells=4, mean_pairs=900, size_sigma=0.3)
    folder = made_once(
        toy.work / "plate", lambda out: simulate_plate(genome, toy.gtf, cells, out).rename(out / "sheet")
    )
    return Study(toy, {name: [folder / file for file in files] for name, *files in rows_of(folder / "sheet")[1:]})


@pytest.fixture(scope="session")
def pbmc(public_data, shared_folder, gatk):
    return Library.real(public_data, shared_folder / "pbmc", gatk)


@pytest.fixture(scope="session")
def library(public_data):
    """A small simulated one of any chemistry, on the fly's genes of both strands."""
    return partial(Library.simulated, public_data["fly"])
