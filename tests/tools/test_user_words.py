import pytest

from mpirna.cli.parsing import parse
from mpirna.options.call import CallOptions
from mpirna.options.settings import flag_settings
from mpirna.tools.user_words import words


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("10", "0.05", "1e-3", "None", "Local", "gene_name", "exon", "x.vcf", "sites", "-M"):
        (tmp_path / name).touch()


@pytest.mark.parametrize(
    "text",
    [
        "--outFilterMismatchNmax 10 --outFilterMismatchNoverLmax 0.05 --heterozygosity=1e-3",
        "--soloCBwhitelist None --alignEndsType Local --sjdbGTFfeatureExon exon",
        "-g gene_name -t exon -M --idattr=gene_name",
        "--alleles missing.vcf",
    ],
)
def test_a_value_stays_as_typed_though_a_file_has_its_name(text):
    assert words(text) == tuple(text.split())


@pytest.mark.parametrize(
    "text",
    [
        "--alleles x.vcf",
        "--alleles=x.vcf",
        "-contamination-file sites",
        "--known-splicesite-infile sites",
        "--new x.vcf",
        "--new ./10",
    ],
)
def test_a_file_is_found_from_scratch_and_counts_for_resuming(text, tmp_path):
    option, name = text.replace("=", " ").split()
    options = parse(CallOptions, "call", "", ["--genome=g", "--out=o", "--bam=b", "--haplotypecaller-args", text])
    assert options.haplotypecaller_args == (option, str(tmp_path / name))
    before = flag_settings(options, lambda o: (o.haplotypecaller_args,))
    (tmp_path / name).write_text("changed")
    assert flag_settings(options, lambda o: (o.haplotypecaller_args,)) != before
