"""What happens to gathered calls: VariantFiltration, the filters of our own, and consequences."""

import shlex
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from mpirna import __version__
from mpirna.errors import check_balance
from mpirna.formats.annotation import ensembl
from mpirna.formats.annotation.coding import UNKNOWN_CODE
from mpirna.formats.arrays import Mask
from mpirna.formats.remote.secrets import safe_address, without_secrets
from mpirna.formats.sites.bed import THOUSANDS_SETTING
from mpirna.formats.state.cache import Recipe
from mpirna.formats.state.markers import Settings
from mpirna.formats.vcf import Vcf, header_of, index_suffix, site_of, with_samples_and_notes
from mpirna.genomics.calling import rna_genotypes, rna_rules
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
from mpirna.tools.gatk import mutect

_EDITING = "RnaEditing"


class Filters:
    """The filters and annotations of calls, which serve both a sample and the cohort.

    Making this object is collective. So is `finish_checks`, which must come before the other methods.
    """

    def __init__(self, setup: CallSetup) -> None:
        options = setup.options
        self._setup = setup
        self._options = options
        self._genome = setup.genome
        self._job = setup.job
        self._gatk = setup.gatk
        self._is_for_rna = options.filters == "rna"
        self._editing_sites = setup.editing_sites
        self._minimums = Minimums(options.min_depth or 0, options.min_gq or 0)
        self.suffixes = ["vcf.gz", f"vcf.gz{index_suffix(setup.genome)}"]
        self.reach = max(options.cluster_window, CLUSTER_BASES if options.flag_editing else 0)
        """The greatest distance at which one call can change how another is filtered."""
        self.settings: Settings = {}
        """The settings of the optional steps that this run takes."""
        if options.flag_editing:
            self._genes = setup.gene_map
            self._known_sites = setup.known_sites
            self.settings = flag_settings(options, lambda options: (options.gtf, options.known_sites))
            self._warn_about_flag_editing()
        if self._editing_sites and editing_sites_have_thousands(self._editing_sites):
            self.settings |= THOUSANDS_SETTING
        if options.annotate and options.gtf:
            self._csq_genes = _csq_genes(options.gtf, setup)
            if self._csq_genes.has_special_cases:
                # Calls that were annotated under version 1 can have wrong consequences in these genes.
                self.settings["the handling of special genes"] = ensembl.FORMAT_VERSION
            setup.versions["bcftools"] = bcftools.VERSION
            self.settings |= flag_settings(options, lambda options: (options.gtf, options.mito_contigs))
            self.settings |= setup.version_of("bcftools")
            self._mito = {name.encode() for name in mito_contigs(setup.genome.names, options.mito_contigs)}

    def _warn_about_flag_editing(self) -> None:
        """Warn of inputs with which --flag-editing works less well. Collective."""
        options = self._options
        progress = self._job.progress
        if not options.gtf:
            progress.warn("without --gtf, --flag-editing cannot tell strands, and flags more true variants.")
        if not options.known_sites:
            progress.warn("without --known-sites, --flag-editing flags only clustered or uneven calls.")
        from_rna = self._job.world.once(lambda: [vcf for vcf in options.known_sites or [] if _is_from_mpirna(vcf)])
        for vcf in from_rna:
            progress.warn(f"{vcf} has calls from RNA, so --flag-editing takes its sites of editing for known.")

    def finish_checks(self) -> None:
        """Wait for the known sites, if they are needed. Collective."""
        if self._options.flag_editing:
            self._known_sites()

    @property
    def notes(self) -> list[str]:
        """The header's lines on how the calls were made."""
        command = [_without_secrets(word) for word in ["mpirna", *sys.argv[1:]]]
        notes = {
            "source": "mpirna",
            "reference": _without_secrets(str(self._options.genome.absolute())),
            "mpirnaVersion": __version__,
            "mpirnaCalling": self._setup.selection.mode,
            "mpirnaCommand": shlex.join(command),
            "GATKVersion": self._setup.versions["GATK"],
        }
        for tool, arguments in self._gatk.commands().items():
            notes[f"{tool}Command"] = shlex.join(map(_without_secrets, [tool, *arguments]))
        return [f"##{name}={text}" for name, text in notes.items()]

    def methods(self) -> str:
        """Return the sentences for the report's paragraph of methods."""
        options = self._options
        marked = [f"FS > {options.max_fs:g}", f"QD < {options.min_qd:g}"]
        if options.cluster_window:
            marked.append(f"{options.cluster_size} SNPs within {options.cluster_window} bases")
        if options.is_somatic:
            sentences = ["Likely germline variants and artefacts were filtered with FilterMutectCalls."]
        else:
            sentences = [f"Calls with {listed(marked, 'or')} were filtered with VariantFiltration."]
        if options.editing_sites:
            sentences.append(f"Calls at the RNA editing sites of {file_names(options.editing_sites)} were filtered.")
        if options.flag_editing:
            sentences.append(
                "Novel A>G changes on the transcribed strand were filtered as likely RNA editing, unless their allele "
                "fraction indicated an inherited variant."
            )
        if self._is_for_rna:
            sentences.append(
                "Known SNPs were exempt from the cluster filter. Indels in homopolymers were filtered, as were novel "
                "variants that were supported by a single fragment or only by read ends. Genotypes were then called "
                "again with a beta-binomial model of allelic imbalance."
            )
        minimums = {"DP": options.min_depth, "GQ": options.min_gq}
        weak = [f"{field} < {minimum}" for field, minimum in minimums.items() if minimum]
        if weak:
            sentences.append(f"Genotypes with {listed(weak, 'or')} were filtered.")
        if options.annotate:
            sentences.append(
                f"Variant consequences were predicted with the csq command of {self._setup.named('bcftools')}."
            )
        return " ".join(sentences)

    def apply(
        self,
        header: Sequence[bytes],
        records: Iterable[bytes],
        names: Sequence[str],
        into: Vcf,
        callable_sites: int = 0,
    ) -> Waits:
        """Run GATK's filters and our own, which look at neighbouring calls. For one rank.

        The result goes to `into`, which must be empty. `names` are those of the samples. `callable_sites` is from
        Mutect2.
        """
        raw = self._job.rank_scratch / "raw.vcf"
        filtered = self._job.rank_scratch / "filtered.vcf"
        given = 0
        with raw.open("wb") as file:
            file.writelines(header)
            for record in records:
                if record:
                    file.write(record)
                    given += 1
        if self._options.is_somatic:
            yield self._gatk.filter_somatic(raw, callable_sites, filtered).is_done
        else:
            yield self._gatk.filter(raw, filtered).is_done
        calls = Vcf.read(filtered)
        check_balance("GATK's filters", {"calls were gathered": given, "written": len(calls.records)})
        raw.unlink()
        filtered.unlink()
        gatk_header = mutect.with_real_names(calls.header, names)
        if self._is_for_rna:
            gatk_header = rna_rules.with_cluster_header(gatk_header)
        into.header.extend(with_samples_and_notes(gatk_header, names, [*self._header_lines(), *self.notes]))
        into.records.extend(calls.records)
        self._flag_editing(into.records)
        if self._is_for_rna:
            cluster = self._options.cluster_size, self._options.cluster_window
            rna_rules.apply_rules(into.records, self._genome, self._known_sites(), *cluster)

    def refine(self, records: list[bytes], is_cohort: bool) -> Waits:
        """Work on the genotypes and add consequences, in place. None of these steps needs a call's neighbours."""
        if self._is_for_rna:
            records[:] = map(rna_genotypes.with_imbalance, records)
        if self._minimums.header_lines():
            records[:] = [self._minimums.applied(record, blanks=is_cohort) for record in records]
        if self._options.annotate:
            yield from self._add_consequences(records, is_mito=False)
            yield from self._add_consequences(records, is_mito=True)

    def _add_consequences(self, records: list[bytes], is_mito: bool) -> Waits:
        """Annotate either the mitochondrial calls or the others, in place. The two have different genetic codes."""
        job = self._job
        contigs = (record.partition(b"\t")[0] for record in records)
        indices = [index for index, contig in enumerate(contigs) if (contig in self._mito) == is_mito]
        chosen = [records[index] for index in indices]
        mito_code = self._options.mito_code or UNKNOWN_CODE
        code = mito_code if is_mito else bcftools.STANDARD_CODE
        yield from bcftools.add_consequences(
            chosen, self._csq_genes, self._genome, job.rank_scratch, job.log_of("bcftools"), job.launcher, code
        )
        if code == UNKNOWN_CODE and any(b"coding_sequence" in record for record in chosen):
            job.progress.warn("mitochondrial calls get no change to a protein without --mito-code. Vertebrates' is 2.")
        for index, record in zip(indices, chosen, strict=True):
            records[index] = record

    def _header_lines(self) -> list[str]:
        """Return the header's lines for the steps that follow VariantFiltration."""
        causes = []
        if self._editing_sites:
            causes.append("overlaps a known site of RNA editing")
        if self._options.flag_editing:
            causes.append("looks like A-to-I editing")
        lines = []
        if causes:
            cause = " or ".join(causes)
            lines.append(f'##FILTER=<ID={_EDITING},Description="{cause[0].upper()}{cause[1:]}">')
        if self._is_for_rna:
            lines += [*rna_rules.HEADER_LINES, *rna_genotypes.HEADER_LINES]
        if self._options.annotate:
            lines.append(bcftools.INFO_LINE)
            lines.append(f"##bcftools_csqVersion={bcftools.VERSION}")
            lines.append(f"##bcftools_csqCommand={shlex.join(bcftools.CSQ)}")
        return [*lines, *self._minimums.header_lines()]

    def _flag_editing(self, records: list[bytes]) -> None:
        """Add the filter for RNA editing to the calls that are at listed sites or look edited, in place."""
        is_edited = np.zeros(len(records), np.bool_)
        if self._editing_sites:
            is_edited |= self._are_listed(records, self._editing_sites)
        if self._options.flag_editing:
            is_edited |= look_edited(records, self._genome, self._genes, self._known_sites())
        for index in np.flatnonzero(is_edited).tolist():
            call = Call(records[index])
            call.add_filters(_EDITING)
            records[index] = call.record()

    def _are_listed(self, records: Sequence[bytes], sites_file: Path) -> Mask:
        """Tell for each call whether its REF allele overlaps an interval in the file."""
        sites = np.array([site_of(record, self._genome) for record in records], np.int64)
        ref_lengths = np.array([len(record.split(b"\t", 4)[3]) for record in records], np.int64)
        return overlapping(sites, sites + ref_lengths, np.load(sites_file, mmap_mode="r").T)


def _csq_genes(gtf: Path, setup: CallSetup) -> ensembl.CsqGenes:
    """Return the annotation in the form that csq reads, which is prepared if need be. Collective."""
    settings = [setup.reference.digest, ensembl.FORMAT_VERSION]
    recipe = Recipe("csq", [gtf], settings, lambda out: ensembl.write_for_csq(gtf, setup.genome, out))
    return ensembl.CsqGenes(setup.prepared.get(recipe).folder)


def _is_from_mpirna(vcf: Path) -> bool:
    return any(line.startswith(b"##mpirnaVersion=") for line in header_of(vcf))


def _without_secrets(word: str) -> str:
    """Return the word without secrets, escaped to fit on one line. An address loses its password and query."""
    is_address = word.lower().startswith(("http://", "https://"))
    word = safe_address(word) if is_address else without_secrets(word)
    return word if word.isprintable() else word.encode("unicode_escape").decode()
