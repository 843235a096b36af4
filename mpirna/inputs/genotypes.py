"""SNPs that the user names: `--sites`, and `--genotypes` with the individual that each sample is."""

from collections.abc import Sequence
from pathlib import Path

from mpirna.errors import MpirnaError
from mpirna.formats.contigs import RULE_VERSION
from mpirna.formats.files import identity_of
from mpirna.formats.samples.sheet import SampleEntry
from mpirna.formats.sites.snps import Genotypes, read_snps, samples_in
from mpirna.formats.state.cache import Recipe
from mpirna.inputs.prepared import Prepared
from mpirna.inputs.reference import Reference
from mpirna.inputs.study import Study
from mpirna.report.progress import some_names
from mpirna.runtime.job import Job


def prepare_snps(vcf: Path, flag: str, samples: Sequence[int], reference: Reference, prepared: Prepared) -> Path:
    def make(folder: Path) -> list[str]:
        samples_in(vcf, flag)
        return read_snps(vcf, samples, reference.genome, folder)

    return prepared.get(Recipe("snps", [vcf], [reference.digest, samples, RULE_VERSION], make)).folder


def individual_of(entry: SampleEntry) -> str:
    """Empty if the sheet does not say."""
    names = [name for title, own in entry.notes.items() if title.casefold() == "individual" for name in own]
    if len(set(names)) > 1:
        raise MpirnaError(f"sample {entry.name} is both the individual {names[0]} and {names[1]}. Correct the sheet.")
    return names[0] if names else ""


class GivenGenotypes:
    """A sample's are in the column that is named after its individual, or after itself."""

    def __init__(self, vcf: Path | None, study: Study, reference: Reference, prepared: Prepared, job: Job) -> None:
        self.names: dict[int, str] = {}
        """Of the samples that have any."""
        if not vcf:
            return
        columns = job.world.once(lambda: samples_in(vcf, "--genotypes"))
        wanted = {number: individual_of(entry) for number, entry in enumerate(study.entries)}
        for number, individual in wanted.items():
            if found := [name for name in (individual, study.entries[number].name) if name in columns]:
                self.names[number] = found[0]
        if not self.names and len(columns) == 1 and len(set(wanted.values())) == 1:
            self.names = dict.fromkeys(wanted, columns[0])
            job.progress.say(f"{vcf}: its one individual, {columns[0]}, is taken to be every sample's")
        if not self.names:
            raise MpirnaError(
                f"{vcf}: it has the genotypes of {some_names(columns) or 'nobody'}, and no sample has such a name. "
                "Say whose each sample is in a column 'individual' of the sheet."
            )
        study.warn_about([number for number in study.samples if number not in self.names], f"not in {vcf}", job)
        self._order = sorted(set(self.names.values()), key=columns.index)
        self._folder = prepare_snps(vcf, "--genotypes", list(map(columns.index, self._order)), reference, prepared)
        self._file = job.world.once(lambda: identity_of(vcf))

    def of(self, number: int) -> Genotypes:
        return Genotypes.of(self._folder, self._order.index(self.names[number]))

    def setting_of(self, number: int) -> object:
        return [self._file, self.names[number]] if number in self.names else None
