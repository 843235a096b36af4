"""Which contigs are those of mitochondria and of plastids."""

from collections.abc import Sequence

from mpirna.errors import MpirnaError
from mpirna.formats.genome import is_mito_name

# The accession is that of the chloroplast of Arabidopsis.
PLASTID_NAMES = {"pt", "pltd", "cp", "cpdna", "plastid", "chloroplast", "nc_000932.1"}


def mito_contigs(names: Sequence[str], given: Sequence[str] | None) -> list[str]:
    """Return the contigs `given` with --mito-contigs, or else those that have a usual name of the mitochondrion."""
    if not given:
        return list(filter(is_mito_name, names))
    # No contig's name may hold a comma.
    wanted = [name for word in given for name in word.split(",") if name]
    unknown = set(wanted).difference(names)
    if unknown:
        raise MpirnaError(f"--mito-contigs: the genome has no contig {min(unknown)}. Its first is {names[0]}.")
    return wanted


def plastid_contigs(names: Sequence[str]) -> list[str]:
    """Return the contigs that have a usual name of the plastid. TAIR calls it ChrC."""
    return [name for name in names if name.lower().removeprefix("chr") in PLASTID_NAMES or name.lower() == "chrc"]
