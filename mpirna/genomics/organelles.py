"""Which contigs are those of mitochondria and of plastids."""

from collections.abc import Sequence

from mpirna.errors import MpirnaError
from mpirna.formats.genome import is_mito_name

PLASTID_NAMES = {"pt", "pltd", "cp", "cpdna", "plastid", "chloroplast", "nc_000932.1"}  # The last is Arabidopsis's.


def mito_contigs(names: Sequence[str], given: Sequence[str] | None) -> list[str]:
    if not given:
        return list(filter(is_mito_name, names))
    # No contig's name may hold a comma.
    wanted = [name for word in given for name in word.split(",") if name]
    if unknown := set(wanted).difference(names):
        raise MpirnaError(f"--mito-contigs: the genome has no contig {min(unknown)}. Its first is {names[0]}.")
    return wanted


def plastid_contigs(names: Sequence[str]) -> list[str]:
    """TAIR's is ChrC."""
    return [name for name in names if name.lower().removeprefix("chr") in PLASTID_NAMES or name.lower() == "chrc"]
