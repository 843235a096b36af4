"""What a rerun of `call` keeps and redoes, on the real graph of stages but with no tool run."""

import random
from dataclasses import fields
from pathlib import Path
from types import SimpleNamespace

import pytest

from mpirna.commands.call import call_sample
from mpirna.engine.graph import Steps
from mpirna.engine.stage import SampleStage, Stage
from mpirna.formats.state.marker_stores import MarkerFiles
from mpirna.options.call import CallOptions
from mpirna.options.ploidy import Ploidy
from mpirna.results.announcement import work_in_words
from mpirna.results.checkpoints import Destination
from mpirna.results.custodian import Custodian
from mpirna.stages.variants import Gather
from tests.damage import DAMAGES

ALL = ["the first pass", "alignment", "the BAM file", "library QC", "counting", "recalibration", "calling", "filtering"]
FROM_BAM = ALL[2:]


class Folder:
    """An output folder in which a stage 'runs' by saving some text under each of its names."""

    def __init__(self, path):
        self.path, self.cleared = path, 0
        for name in ("a", "b"):
            (path / name).write_text(name)

    def plan(self, has_fastq=True, read_later=(), **flags):
        inputs = {"genome": self.path / "a", "gtf": self.path / "a", "reads": [Path("r")], "out": self.path}
        options, steps = CallOptions(**inputs | {"gene_counts": True, "calling": "exact"} | flags), Steps()
        sample = SimpleNamespace(lanes=[1] if has_fastq else [], gvcf=None, normal=None, is_normal=False)
        call_sample(sample, options, steps)
        state, results, staging = (self.path / name for name in ("state", "samples/S/S", "staged"))
        folders = self.path, MarkerFiles(state), state, results, staging
        destination = Destination("S", *folders, lambda work: work(), self._clear, Custodian(self.path))
        self.steps = steps.with_checkpoints(destination, {}, lambda kind: kind.option_settings(options))
        self.remaining = [kind for kind in self.steps.remaining(read_later) if kind.marker]
        destination.outdated = {kind.marker: kind.outputs for kind in self.remaining if kind.outputs}
        suffixes = {suffix for kind in SampleStage.kinds() for suffix in kind.outputs}
        destination.unwanted = suffixes.difference(*(kind.outputs for kind in steps.inputs))
        return [kind.name for kind in self.remaining]

    def run(self, stages=None, **flags):
        done = self.plan(**flags)[:stages]
        for kind in self.remaining[:stages]:
            kept = {} if kind.outputs else {self.path / "state" / f"{kind.marker}.data": b"kept"}
            self.steps.checkpoints[kind].save(texts=dict.fromkeys(kind.outputs, "result"), kept=kept)
        return done

    def results(self):
        return {file.name.removeprefix("S.") for file in (self.path / "samples/S").iterdir()}

    def _clear(self):
        self.cleared += 1


@pytest.fixture
def finished(tmp_path):
    folder = Folder(tmp_path)
    assert folder.run() == ALL
    return folder


@pytest.mark.parametrize(
    ("flags", "redone"),
    [
        ({}, []),
        ({"chunk_reads": 7, "threads_per_rank": 2, "keep_going": True, "stop_after": "align"}, []),
        ({"max_intron": 500}, ALL),
        ({"junctions": "pooled"}, ALL[1:]),
        ({"prepare": "gatk"}, FROM_BAM),
        ({"exon_counts": True}, ["counting"]),
        ({"known_sites": "b"}, ["recalibration", "calling", "filtering"]),
        ({"keep_recalibrated": True}, ["the recalibrated BAM"]),
        ({"ploidy": Ploidy(4)}, ["calling", "filtering"]),
        ({"joint": True}, ["calling", "filtering"]),
        ({"intervals": "b"}, ["calling", "filtering"]),
        ({"min_qd": 3}, ["filtering"]),
        ({"editing_sites": "b"}, ["filtering"]),
        ({"flag_editing": True, "min_depth": 5, "min_gq": 20, "annotate": True}, ["filtering"]),
        ({"ase": True, "identity": True}, ["allele-specific expression"]),
        ({"mito_contigs": ["x"]}, ["library QC"]),
        ({"trim": True}, ALL),
    ],
)
def test_a_changed_option_redoes_the_stages_that_depend_on_it_and_no_others(finished, flags, redone):
    assert finished.run(**flags) == redone
    assert finished.run(**flags) == []


def test_every_option_that_can_change_a_result_belongs_to_a_stage():
    options = CallOptions(genome=Path("/"), reads=[Path("r")], out=Path())
    vars(options).update({name: True for name, value in vars(options).items() if not value})  # Some count only if set.
    options.pairhmm = "gatk"
    options.filters = "rna"
    options.caller = "mutect2"
    declared = {
        flag
        for kind in Stage.kinds()
        if "CountOptions" not in str(kind.depends_on.__annotations__)
        for flag in kind.option_settings(options)
    }
    change_nothing = "out scratch memory keep_going dry_run force index_cache work_dir chunk_reads threads_per_rank"
    change_nothing += " insertion team_nodes index_as_is chemistry params unset"
    choose_stages = "stop_after joint keep_recalibrated ase identity transcripts junction_counts bigwig chimeras"
    count_by_what_they_name = "genome extra_fasta reads bam sample samples quality_offset strandedness index genotypes"
    count_by_what_they_name += " no_umis keep_poly_a chimeras_in_bam"
    programs = "star gatk java featurecounts fastp"
    others = {field.name for field in fields(options) if f"--{field.name.replace('_', '-')}" not in declared}
    assert others == set(f"{change_nothing} {choose_stages} {count_by_what_they_name} {programs}".split())


@pytest.mark.parametrize("stages", range(len(ALL)))
def test_an_interrupted_run_goes_on_where_it_stopped(tmp_path, stages):
    folder = Folder(tmp_path)
    folder.run(stages)
    # Until there is a BAM file, the alignments are only on scratch.
    assert folder.run() == ALL[1 if stages == 2 else stages :]


def test_the_plan_names_what_changed(finished):
    finished.plan(min_qd=3, max_fs=1)
    checkpoints = [finished.steps.checkpoints[kind] for kind in finished.remaining]
    assert work_in_words(checkpoints, True) == "--max-fs and --min-qd changed, so redoing filtering"


def test_a_changed_file_counts_as_a_changed_option(finished):
    assert finished.run(dbsnp=finished.path / "b") == ["calling", "filtering"]
    (finished.path / "b").write_text("longer")
    assert finished.run(dbsnp=finished.path / "b") == ["calling", "filtering"]


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.parametrize(
    ("file", "flags", "redone"),
    [
        ("state/calls.data", {}, []),
        ("state/calls.data", {"min_qd": 3}, ["calling", "filtering"]),
        ("state/calls.json", {"min_qd": 3}, ["calling", "filtering"]),
        ("state/junctions.data", {}, []),
        ("state/junctions.data", {"junctions": "pooled"}, ALL),
        ("state/counts.data", {}, ["counting"]),
        ("samples/S/S.vcf.gz", {}, ["filtering"]),
        ("samples/S/S.recal.table", {"ploidy": Ploidy(1)}, ["recalibration", "calling", "filtering"]),
        ("samples/S/S.bam", {"ploidy": Ploidy(1)}, ["alignment", "the BAM file", "calling", "filtering"]),
        ("samples/S/S.SJ.out.tab", {}, ["alignment", "the BAM file"]),
    ],
)
def test_what_is_damaged_is_redone_when_it_is_needed(finished, file, flags, redone, damage):
    DAMAGES[damage](finished.path / file, random.Random(3))
    assert finished.run(read_later={Gather.marker}, **flags) == redone


def test_old_results_stay_until_the_first_new_one_and_then_all_go_that_do_not_fit(finished):
    before, finished.cleared = finished.results(), 0
    finished.run(1, max_intron=500, stop_after="align")
    assert (finished.results(), finished.cleared) == (before, 0)
    finished.run(1, max_intron=500, stop_after="align")
    assert (finished.results(), finished.cleared) == ({"pass1.SJ.out.tab", "SJ.out.tab", "Log.final.out"}, 1)


def test_results_that_are_not_wanted_go_with_the_first_new_one(finished):
    before = finished.results()
    assert finished.run(keep_recalibrated=True) == ["the recalibrated BAM"]
    assert finished.results() > before
    assert finished.run(min_qd=3) == ["filtering"]
    assert finished.results() == before


def test_a_sample_that_comes_as_alignments_does_not_depend_on_the_aligner(tmp_path):
    folder = Folder(tmp_path)
    assert folder.run(has_fastq=False) == ["reading alignments", *FROM_BAM]
    assert folder.run(has_fastq=False, max_intron=500, junctions="pooled") == []
