"""The results in an output folder, in a form in which two runs can be compared."""

import hashlib
import json

import anndata
import pysam

from mpirna.formats.qc_store import QcStore
from mpirna.formats.state.markers import digest_of
from tests.once import made_once
from tests.pipelines import bam_records, part, run_once, vcf_records
from tests.studies import write_sheet

SMALL_STEPS = {"shard_cost": 500, "wave_bytes": 100_000}


def results_in(out, names=()):
    """A digest of each, or of those with these names, by file name. A file that is not whole raises."""
    files = [out / name for name in names]
    files = files or [path for path in out.rglob("*") if path.is_file() and _is_result(path.relative_to(out))]
    results = (path for path in files if path.name not in ("trace.h5", "params.toml"))
    return {str(path.relative_to(out)): digest_of(_content_of(path)) for path in results}


def _is_result(name):
    """Results may lie in any subfolder. Of the logs, only STAR's of each sample are the same in every run."""
    if any(part.startswith(".") for part in name.parts) or name.parts[0] in ("previous", "index"):
        return False
    return name.parts[0] != "logs" or name.parts[1] == "star"


def _content_of(path):
    name = path.name
    if name.endswith(".bai"):
        return pysam.AlignmentFile(str(path.with_suffix(""))).mapped
    if name.endswith(".tbi"):
        return len(list(pysam.VariantFile(str(path.with_suffix(""))).fetch("chr1")))
    if name.endswith(".h5ad"):
        return anndata.read_h5ad(path).to_df().to_dict()
    if name.endswith(".bw") or path.parent.name == "bootstrap":
        return hashlib.sha256(path.read_bytes()).hexdigest()
    if name == "qc.h5":
        return {name: own.tolist() for name, own in QcStore.read(path).curves.items()}
    if name == "report.html":
        return path.read_text().endswith("</html>")
    if name == "run.json":
        return json.loads(path.read_text())["samples"]
    if name.endswith("Log.final.out"):
        return path.read_text().splitlines()[4:]
    return (bam_records if name.endswith(".bam") else vcf_records if name.endswith(".gz") else type(path).read_text)(
        path
    )


class SmallJobs:
    """A `call` and a `count` of two small samples, and the results of running each on one rank, undisturbed."""

    def __init__(self, toy):
        def cut(folder):
            rows = [("a", part(toy.reads, folder, "a", 0, 1500)), ("b", part(toy.reads, folder, "b", 1500, 2500))]
            write_sheet(folder / "call.csv", [(name, [file.name for file in files]) for name, files in rows])
            for mate, path in enumerate(toy.reads):
                (folder / f"long_{mate}.gz").write_bytes(path.read_bytes() * 2)
            rows = [("long", ["long_0.gz", "long_1.gz"]), ("a", ["a_0.fq", "a_1.fq"]), ("b", ["b_0.fq"])]
            write_sheet(folder / "count.csv", rows)

        self.toy, self.folder = toy, made_once(toy.work / "small", cut)

    def arguments(self, command, sheet=None):
        reference = ["--genome", self.toy.genome, "--gtf", self.toy.gtf, "--index", self.toy.index]
        own = ["--known-sites", self.toy.known_sites, "--gene-counts"] if command == "call" else ["--keep-bam"]
        return [command, *reference, "--samples", sheet or self.folder / f"{command}.csv", "--chunk-reads", 400, *own]

    def expected(self, command, *options):
        return self.results_of([*self.arguments(command), *options])

    def results_of(self, arguments):
        out, _ = run_once(self.toy.work, 1, *arguments, limits=SMALL_STEPS)
        return results_in(out)
