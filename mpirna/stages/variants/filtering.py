"""What happens to gathered calls: VariantFiltration, the filters of our own, and consequences."""

import shlex
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from mpirna import __version__
from mpirna.errors import check_balance
from mpirna.formats.annotation.ensembl import write_for_csq
from mpirna.formats.arrays import Mask
from mpirna.formats.remote.secrets import safe_address, without_secrets
from mpirna.formats.sites.bed import THOUSANDS_SETTING
from mpirna.formats.state.cache import Recipe
from mpirna.formats.state.markers import Settings
from mpirna.formats.vcf import Vcf, header_of, index_suffix, labelled, site_of
from mpirna.genomics.calling.editing import CLUSTER_BASES, look_edited
from mpirna.genomics.calling.record import Call
from mpirna.genomics.calling.weak import Minimums
from mpirna.genomics.intervals import overlapping
from mpirna.genomics.organelles import mito_contigs
from mpirna.inputs.setup import CallSetup
from mpirna.inputs.sites import editing_sites_have_thousands
from mpirna.options.settings import flag_settings
from mpirna.parallel.ranks import Waits
from mpirna.report.methods import file_names, listed
from mpirna.tools import bcftools

_EDITING = "RnaEditing"


class Filters:
    """Making it is collective, and so is `finish_checks`, which must come before the other methods."""

    def __init__(self, setup: CallSetup) -> None:
        self._setup, self._options, self._genome, self._job = setup, setup.options, setup.genome, setup.job
        options, self._gatk, self._editing_sites = setup.options, setup.gatk, setup.editing_sites
        self._minimums = Minimums(options.min_depth or 0, options.min_gq or 0)
        self.suffixes = ["vcf.gz", f"vcf.gz{index_suffix(setup.genome)}"]
        self.reach = max(options.cluster_window, CLUSTER_BASES * options.flag_editing)
        """How far away a call can matter to another."""
        self.settings: Settings = {}
        """What only some of the steps depend on."""
        if options.flag_editing:
            self._genes, self._known_sites = setup.gene_map, setup.known_sites
            self.settings = flag_settings(options, lambda options: (options.gtf, options.known_sites))
            if not options.gtf:
                setup.job.progress.warn(
                    "without --gtf, --flag-editing cannot tell strands, and flags more true variants."
                )
            if not options.known_sites:
                setup.job.progress.warn("without --known-sites, --flag-editing flags only clustered or uneven calls.")
            for vcf in setup.job.world.once(lambda: list(filter(_is_ours, options.known_sites or []))):
                setup.job.progress.warn(
                    f"{vcf} has calls from RNA, so --flag-editing takes its sites of editing for known."
                )
        if self._editing_sites and editing_sites_have_thousands(self._editing_sites):
            self.settings |= THOUSANDS_SETTING
        if options.annotate and (gtf := options.gtf):
            recipe = Recipe("csq", [gtf], setup.reference.digest, lambda out: write_for_csq(gtf, setup.genome, out))
            self._csq_genes, setup.versions["bcftools"] = setup.prepared.get(recipe).folder, bcftools.VERSION
            self.settings |= flag_settings(options, lambda options: (options.gtf, options.mito_contigs))
            self.settings |= setup.version_of("bcftools")
            self._mito = {name.encode() for name in mito_contigs(setup.genome.names, options.mito_contigs)}

    def finish_checks(self) -> None:
        if self._options.flag_editing:
            self._known_sites()

    @property
    def notes(self) -> list[str]:
        """The header's lines on how the calls were made."""
        words = [_without_secrets(word) for word in ["mpirna", *sys.argv[1:]]]
        notes = {"source": "mpirna", "reference": _without_secrets(str(self._options.genome.absolute()))}
        notes |= {"mpirnaVersion": __version__, "mpirnaCalling": self._setup.selection.mode}
        notes |= {"mpirnaCommand": shlex.join(words), "GATKVersion": self._setup.versions["GATK"]}
        commands = self._gatk.commands().items()
        notes |= {f"{tool}Command": shlex.join(map(_without_secrets, [tool, *words])) for tool, words in commands}
        return [f"##{name}={text}" for name, text in notes.items()]

    def methods(self) -> str:
        """Return the sentences for the report's paragraph of methods."""
        options = self._options
        marked = [f"FS > {options.max_fs:g}", f"QD < {options.min_qd:g}"]
        if options.cluster_window:
            marked.append(f"{options.cluster_size} SNPs in {options.cluster_window} bases")
        sentences = [f"VariantFiltration marked calls with {listed(marked, 'or')}."]
        if options.editing_sites:
            sentences.append(
                f"Calls at the sites of RNA editing in {file_names(options.editing_sites)} were marked too."
            )
        if options.flag_editing:
            sentences.append(
                "So were unknown A>G changes on the transcribed strand, unless they were alone and evenly balanced."
            )
        weak = [
            f"{field} < {lowest}" for field, lowest in (("DP", options.min_depth), ("GQ", options.min_gq)) if lowest
        ]
        if weak:
            sentences.append(f"Genotypes with {listed(weak, 'or')} were filtered.")
        if options.annotate:
            sentences.append(f"Consequences were predicted with csq of {self._setup.named('bcftools')}.")
        return " ".join(sentences)

    def apply(self, header: Sequence[bytes], records: Iterable[bytes], names: Sequence[str], into: Vcf) -> Waits:
        """For one rank. It fills `into`, which is empty."""
        raw, filtered = (self._job.rank_scratch / name for name in ("raw.vcf", "filtered.vcf"))
        with raw.open("wb") as file:
            file.writelines(header)
            given = sum(bool(file.write(record)) for record in records)
        yield self._gatk.filter(raw, filtered).is_done
        calls = Vcf.read(filtered)
        check_balance("VariantFiltration", {"calls were gathered": given, "written": len(calls.records)})
        raw.unlink()
        filtered.unlink()
        into.header.extend(labelled(calls.header, names, [*self._header_lines(), *self.notes]))
        into.records.extend(calls.records)
        self._flag_editing(into.records)

    def refine(self, records: list[bytes], is_cohort: bool) -> Waits:
        """The steps that need no neighbours, in place."""
        job = self._job
        if self._minimums.header_lines():
            records[:] = [self._minimums.applied(record, blanks=is_cohort) for record in records]
        for is_mito in (False, True) if self._options.annotate else ():
            places = [n for n, own in enumerate(records) if (own.partition(b"\t")[0] in self._mito) == is_mito]
            part, code = [records[n] for n in places], self._options.mito_code if is_mito else 1
            yield from bcftools.add_consequences(
                part, self._csq_genes, self._genome, job.rank_scratch, job.log_of("bcftools"), job.launcher, code
            )
            if not code and any(b"coding_sequence" in record for record in part):
                job.progress.warn(
                    "mitochondrial calls get no change to a protein without --mito-code. Vertebrates' is 2."
                )
            for place, record in zip(places, part, strict=True):
                records[place] = record

    def _header_lines(self) -> list[str]:
        causes = ["overlaps a known site of RNA editing"] if self._editing_sites else []
        causes += ["looks like A-to-I editing"] if self._options.flag_editing else []
        cause = " or ".join(causes)
        lines = [f'##FILTER=<ID={_EDITING},Description="{cause[0].upper()}{cause[1:]}">'] if causes else []
        if self._options.annotate:
            lines += [bcftools.INFO_LINE, f"##bcftools_csqVersion={bcftools.VERSION}"]
            lines += [f"##bcftools_csqCommand={shlex.join(bcftools.CSQ)}"]
        return [*lines, *self._minimums.header_lines()]

    def _flag_editing(self, records: list[bytes]) -> None:
        is_edited = np.zeros(len(records), np.bool_)
        if self._editing_sites:
            is_edited |= self._are_listed(records, self._editing_sites)
        if self._options.flag_editing:
            is_edited |= look_edited(records, self._genome, self._genes, self._known_sites())
        for place in np.flatnonzero(is_edited).tolist():
            (call := Call(records[place])).add_filters(_EDITING)
            records[place] = call.record()

    def _are_listed(self, records: Sequence[bytes], sites_file: Path) -> Mask:
        sites = np.array([site_of(record, self._genome) for record in records], np.int64)
        lengths = np.array([len(record.split(b"\t", 4)[3]) for record in records], np.int64)
        return overlapping(sites, sites + lengths, np.load(sites_file, mmap_mode="r").T)


def _is_ours(vcf: Path) -> bool:
    return any(line.startswith(b"##mpirnaVersion=") for line in header_of(vcf))


def _without_secrets(word: str) -> str:
    """As one line, and an address without its password and query."""
    is_address = word.lower().startswith(("http://", "https://"))
    word = safe_address(word) if is_address else without_secrets(word)
    return word if word.isprintable() else word.encode("unicode_escape").decode()
