"""The genome and an aligner's index of it: checked, and built if need be."""

import errno
import hashlib
import json
import shutil
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from mpirna.errors import MpirnaError
from mpirna.formats.annotation import check_annotation, genes_with_only_cds, write_exon_lines
from mpirna.formats.annotation.parts import GeneParts
from mpirna.formats.arrays import Ints
from mpirna.formats.contigs import RULE_VERSION
from mpirna.formats.files import refreshed
from mpirna.formats.genome import GENOME_SUFFIXES, Genome, contig_names, write_genome
from mpirna.formats.locks import may_go_on
from mpirna.formats.remote.locations import download_folder, is_remote
from mpirna.formats.star.index import StarIndex
from mpirna.formats.state.cache import Entry, Recipe
from mpirna.formats.state.markers import Settings
from mpirna.genomics.gene_map import GeneMap
from mpirna.genomics.genes import Genes
from mpirna.inputs.prepared import Prepared
from mpirna.options.common import GenomeOptions, ReadOptions
from mpirna.runtime.job import Job
from mpirna.runtime.memory import Needs, estimated_index_bytes
from mpirna.tools.aligner import Aligner
from mpirna.tools.counter import BaseCounter
from mpirna.tools.star import Star, advised_bin_bits, bin_bits

DEFAULT_READ_LENGTH = 101
CACHE_FORMAT_VERSION = 1
GENES_VERSION = 2
"""Of the prepared genes. Those of version 1 lack the biotypes that GFF3 gives as feature types."""
_FASTA, _FACTS = "genome.fa", "genome.json"


@dataclass(frozen=True)
class Reference:
    genome: Genome
    gtf: Path | None
    spike_ins: dict[str, int]
    """The genome's last contigs, from --extra-fasta, with their lengths."""
    digest: str
    """The clean genome's SHA-256."""
    cds_genes: frozenset[str] = frozenset()
    """The genes that have CDS lines and no exon lines."""

    @property
    def cds_settings(self) -> Settings:
        """For a stage that takes those lines for exons."""
        return {"the genes without exons": len(self.cds_genes)} if self.cds_genes else {}


def load_reference(options: GenomeOptions, prepared: Prepared, job: Job) -> Reference:
    """With a clean copy of the genome. The annotation must fit it."""
    with job.trace.task("check") if job.world.is_first else nullcontext():
        folder = clean_genome(options, prepared).parent
        reference = job.world.node.once(lambda: _linked(folder, options.gtf, job.node_scratch))
        if gtf := options.gtf:
            settings = [reference.digest, RULE_VERSION]
            prepared.get(Recipe("fit", [gtf], settings, lambda _: check_annotation(gtf, reference.genome)))
            reference = replace(reference, cds_genes=_cds_genes_in(prepared.get(_cds_recipe(gtf))))
    return reference


def _cds_recipe(gtf: Path) -> Recipe:
    def make(folder: Path) -> list[str]:
        (folder / "genes.json").write_text(json.dumps(sorted(genes_with_only_cds(gtf))))
        return []

    return Recipe("cds", [gtf], None, make)


def _cds_genes_in(entry: Entry) -> frozenset[str]:
    return frozenset(json.loads((entry.folder / "genes.json").read_text()))


def clean_genome(options: GenomeOptions, prepared: Prepared, keep_codes: bool = False) -> Path:
    extras = options.extra_fasta or []

    def make(folder: Path) -> list[str]:
        with write_genome(options.genome, folder / _FASTA, extras, keep_codes).fasta.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        (folder / _FACTS).write_text(json.dumps([digest, [name for path in extras for name in contig_names(path)]]))
        return []

    return prepared.get(Recipe("genome", [options.genome, *extras], keep_codes, make)).folder / _FASTA


def link_genome(fasta: Path, link: Path) -> Path:
    """Tools get paths on scratch, which hold none of the user's text."""
    for suffix in GENOME_SUFFIXES:
        link.with_suffix(suffix).symlink_to(fasta.with_suffix(suffix))
    return link


def read_genes(gtf: Path, counter: BaseCounter | type[BaseCounter], prepared: Prepared) -> Genes:
    """For the first rank."""
    falls_back = counter.falls_back_on_cds and list(counter.feature_types) == ["exon"]
    cds_genes = _cds_genes_in(prepared.cache.get(_cds_recipe(gtf))) if falls_back else frozenset()

    def make(folder: Path) -> list[str]:
        genes = Genes.read(gtf, counter.feature_types, counter.attribute, cds_genes)
        genes.save(folder)
        return genes.warnings

    settings = [counter.feature_types, counter.attribute, GENES_VERSION, *(["CDS"] if cds_genes else [])]
    entry = prepared.cache.get(Recipe("genes", [gtf], settings, make))
    stand_ins = f"{gtf}: {len(cds_genes):,} gene(s) have no exon line, and are counted in their CDS lines."
    return Genes.load(entry.folder, [*entry.warnings, stand_ins] if cds_genes else entry.warnings)


def read_gene_map(reference: Reference, prepared: Prepared) -> GeneMap:
    """Without an annotation it is empty. Collective."""

    def make(folder: Path) -> list[str]:
        assert reference.gtf
        gene_map = GeneMap.read(reference.gtf, reference.genome, len(reference.spike_ins), reference.cds_genes)
        np.save(folder / "map.npy", gene_map.segments)
        return []

    if not reference.gtf:
        return GeneMap.empty()
    settings = [reference.digest, list(reference.spike_ins), *reference.cds_settings]
    folder = prepared.get(Recipe("map", [reference.gtf], settings, make)).folder
    return GeneMap(np.asarray(np.load(folder / "map.npy", mmap_mode="r")))


def read_introns(reference: Reference, prepared: Prepared) -> Ints:
    """Return the annotation's rows of (first site, last site). Collective."""
    gtf = reference.gtf
    assert gtf

    def make(folder: Path) -> list[str]:
        np.save(folder / "introns.npy", GeneParts.read(gtf, ["exon"], reference.genome).introns(reference.genome))
        return []

    folder = prepared.get(Recipe("introns", [gtf], reference.digest, make)).folder
    return np.asarray(np.load(folder / "introns.npy", mmap_mode="r"))


def _linked(folder: Path, gtf: Path | None, scratch: Path) -> Reference:
    genome, (digest, extras) = (
        Genome.open(link_genome(folder / _FASTA, scratch / _FASTA)),
        json.loads((folder / _FACTS).read_text()),
    )
    lengths = dict(zip(genome.names, genome.lengths.tolist(), strict=True))
    return Reference(genome, gtf, {name: lengths[name] for name in extras}, digest)


def build_index(
    reference: Reference, read_length: int, out: Path, aligner: Aligner, job: Job, shelf: Path | None = None
) -> None:
    """On one rank, with all of its node's cores. `out` appears only when it is whole, with the `shelf` in it."""
    job.progress.say(f"Building the {aligner.program} index in {out}")
    partial = job.temporary_folder(out.parent, f".partial.{out.name}.", "folder for the index") / "index"
    partial.mkdir()
    exons = job.rank_scratch / "exons.gtf"
    if reference.gtf:
        write_exon_lines(reference.gtf, reference.spike_ins, exons)
    with job.trace.task("build index"):
        aligner.build_index(reference.genome, reference.gtf and exons, read_length, partial, job.world.node.cores)
    try:
        if shelf:
            for workshop in shelf.glob(".partial.*"):
                shutil.rmtree(workshop)
            shelf.rename(partial / shelf.name)
        partial.replace(out)
    finally:
        shutil.rmtree(partial.parent)


def find_index(
    options: ReadOptions, reference: Reference, aligner: Aligner, prepared: Prepared, job: Job
) -> Path | None:
    """The user's index, or the one in the cache that was built from these contents, or else a new one there.

    A dry run builds none.
    """
    if not options.index:
        # Before a build that may take an hour.
        size = index_bytes(None, reference.genome, aligner)
        job.roles.plan_for(Needs(size, job.world.node.size, has_jvms=False), options.memory)
    if not (
        found := options.index or job.world.once(lambda: _cached_index(options, reference, aligner, prepared, job))
    ):
        return None
    folder = found.absolute()
    if is_remote(folder):
        remote, folder = folder, job.node_scratch / "index"
        job.world.node.once(job.traced("fetch index", lambda: download_folder(remote, folder)))
    for warning in job.world.node.once(lambda: aligner.check_index(refreshed(folder), reference.genome, reference.gtf)):
        job.progress.warn(warning)
    if options.index and reference.gtf and isinstance(aligner, Star) and not options.index_as_is:
        introns = read_introns(reference, prepared)
        job.world.once(lambda: _check_junctions(StarIndex(folder), introns, reference, options))
    return folder


def _check_junctions(index: StarIndex, introns: Ints, reference: Reference, options: ReadOptions) -> None:
    """STAR aligns fewer reads across a junction that its index lacks."""
    if lacking := index.count_lacking(introns, reference.genome):
        raise MpirnaError(
            f"{options.index}: the index lacks {lacking:,} of the {len(introns):,} splice junctions of the annotation "
            f"{reference.gtf}. Leave out --index, build one with 'mpirna index --gtf', or give --index-as-is."
        )


def index_bytes(folder: Path | None, genome: Genome, aligner: Aligner) -> int:
    """Its memory, or an estimate while it is not built."""
    return aligner.memory_bytes(folder) if folder else estimated_index_bytes(aligner.setup.name, genome.size)


def _cached_index(
    options: ReadOptions, reference: Reference, aligner: Aligner, prepared: Prepared, job: Job
) -> Path | None:
    cache = options.index_cache or options.local_out / "index"
    key = hashlib.sha256(" ".join([str(CACHE_FORMAT_VERSION), aligner.index_version, *reference.spike_ins]).encode())
    key.update(bytes.fromhex(reference.digest + (prepared.cache.digest(reference.gtf) if reference.gtf else "")))
    if isinstance(aligner, Star):
        key.update(_what_is_built_otherwise(reference).encode())
    folder = cache / f"{aligner.setup.name}-{key.hexdigest()[:16]}"
    if not refreshed(folder).exists():
        if options.dry_run:
            return None
        cache.mkdir(parents=True, exist_ok=True)
        with (cache / f".{folder.name}.lock").open("w") as lock:
            job.world.wait_until(lambda: may_go_on(lock.fileno()))
            try:
                if not refreshed(folder).exists():
                    build_index(reference, DEFAULT_READ_LENGTH, folder, aligner, job)
            except OSError as error:
                # Without locks two jobs may build at once. Both then use the index that was finished first.
                if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                    raise
    return folder


def _what_is_built_otherwise(reference: Reference) -> str:
    """Return how this STAR index differs from the one that mpirna 0.1 built, which is otherwise found again."""
    bits = bin_bits(reference.genome, DEFAULT_READ_LENGTH)
    bins = "" if bits == advised_bin_bits(reference.genome, DEFAULT_READ_LENGTH) else f"bins of {bits} bits"
    return bins + "".join(reference.cds_settings)
