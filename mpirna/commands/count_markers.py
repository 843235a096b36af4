"""`count`'s checkpoints. A sample has a marker with its counts as the payload, and others beside it.

Those are for each strandedness that it was not counted as, and for its alleles.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from mpirna.formats.arrays import Ints
from mpirna.formats.state.markers import Marker, Settings
from mpirna.results.checkpoints import Checkpoint


class SampleMarkers:
    """For the first rank."""

    def __init__(self, genes: Checkpoint, wanted: Sequence[str], sites: Settings | None) -> None:
        """`wanted` are the suffixes of the sample's files in this run, and `sites` the settings of --sites."""
        self.genes, self._wanted, self._has_sites = genes, wanted, sites is not None
        self.alleles = replace(
            genes, key=f"{genes.key} sites", settings=genes.settings | (sites or {}), has_results=False
        )

    def saved(self) -> Marker:
        marker = self.genes.marker()
        assert marker, "every sample that has not failed is saved"
        return marker

    def finished(self) -> Marker | None:
        """The marker, unless the sample must be aligned. A file that is not wanted may be gone."""
        if not (marker := self.genes.marker()) or marker.changes(self.genes.settings):
            return None
        wanted, place = {*self._wanted, *(["bam"] if self.lacks_alleles() else [])}, self.genes.place
        names = {str(place.result(suffix).relative_to(place.out)) for suffix in wanted}
        if not marker.files.keys() >= names:
            return None
        needed = marker if "bam" in wanted else replace(marker, files={name: marker.files[name] for name in names})
        return marker if needed.is_intact(place.out) else None

    def lacks_alleles(self) -> bool:
        return self._has_sites and not self.alleles.holds()

    def save_other(self, strandedness: str, totals: Mapping[str, int], counts: bytes) -> None:
        self._other(strandedness).save_alone(totals, payload=counts)

    def has_other(self, strandedness: str) -> bool:
        return self._other(strandedness).holds()

    def switch_to(self, strandedness: str) -> None:
        """The counts of that strandedness change places with the sample's own."""
        own, other = self.saved(), self._other(strandedness).require()
        self.save_other(own.facts["strandedness"], own.facts["totals"]["counter"], own.payload)
        facts = own.facts | {"strandedness": strandedness, "totals": own.facts["totals"] | {"counter": other.facts}}
        self.genes.place.markers.write(self.genes.key, replace(own, facts=facts, payload=other.payload))

    def counts(self) -> Ints:
        """Two rows: the genes that have reads, and how many."""
        return np.frombuffer(self.saved().payload, "<i8").reshape(2, -1)

    def _other(self, strandedness: str) -> Checkpoint:
        return replace(self.genes, key=f"{self.genes.key} {strandedness}", has_results=False)
