import pytest

from mpirna.errors import MpirnaError, Problems
from mpirna.formats.samples.sheet import LaneEntry, SampleEntry, read_sample_sheet

CLEAN = (
    "sample,fastq_1,fastq_2,strandedness,Tissue\né 1,a_1.fq,a_2.fq,reverse,liver\nb,b.fq,,,\né 1,c_1.fq,c_2.fq,,liver\n"
)


def read(folder, content):
    (folder / "sheet").write_bytes(content if isinstance(content, bytes) else content.encode())
    problems = Problems()
    samples = read_sample_sheet(folder / "sheet", problems)
    problems.raise_any()
    return samples


def lane(folder, *names):
    return LaneEntry(tuple(folder / name for name in names))


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(CLEAN, id="clean"),
        pytest.param("\ufeff" + CLEAN.replace("\n", "\r\n"), id="Excel"),
        pytest.param(CLEAN.replace("\n", "\r"), id="CR"),
        pytest.param(CLEAN.replace(",", ";"), id="semicolons"),
        pytest.param(CLEAN.replace(",", "\t"), id="tabs"),
        pytest.param(CLEAN.replace(",", " , "), id="spaces"),
        pytest.param(CLEAN.replace("sample,fastq_1", "Sample,FASTQ 1").replace("reverse", "Reverse"), id="case"),
        pytest.param("My plate, June\n,,,,\n\n" + CLEAN.replace("\nb", "\n,,,,\n\nb") + ",,,,\n", id="title"),
        pytest.param("sep=,\n" + CLEAN.replace("\n", ",,\n"), id="empty columns"),
        pytest.param(CLEAN.replace("é 1", '"é 1"').replace("b.fq,,,", "b.fq").strip(), id="quotes, short row"),
    ],
)
def test_ordinary_variants_give_the_clean_sheets_samples(tmp_path, content):
    lanes = [lane(tmp_path, "a_1.fq", "a_2.fq"), lane(tmp_path, "c_1.fq", "c_2.fq")]
    assert read(tmp_path, content) == [
        SampleEntry("é 1", lanes, "reverse", {"Tissue": ["liver"]}),
        SampleEntry("b", [lane(tmp_path, "b.fq")], "auto", {"Tissue": []}),
    ]


@pytest.mark.parametrize("separator", ["\t", " ", ",", "  \t"])
def test_manifests(tmp_path, separator):
    (tmp_path / "my cell.fq.gz").touch()
    assert read(tmp_path, f"# cells\nx/a_1.fq{separator}x/a_2.fq\r\n\nmy cell.fq.gz\n") == [
        SampleEntry("a", [lane(tmp_path, "x/a_1.fq", "x/a_2.fq")]),
        SampleEntry("my cell", [lane(tmp_path, "my cell.fq.gz")]),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "it has 0 rows"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN.replace("fastq_1", "R1"), "line 1: the header has no column 'fastq_1'"),
        (CLEAN.replace("Tissue", "Sample"), "two columns are called 'sample'"),
        (CLEAN.replace("liver", "liver, left"), "line 2: more cells than columns"),
        (CLEAN.replace("reverse", "yes"), "line 2: the strandedness is 'yes'"),
        (CLEAN.replace(",,liver", ",forward,liver"), "line 4: sample é 1 is forward here but reverse above"),
        (CLEAN.replace("c_2", "./a_2"), "line 4: .*a_2.fq is on line 2 too"),
        (CLEAN.replace("\nb,", "\n,"), "line 3: the sample has no name"),
        (CLEAN.replace("\nb,", "\n..,"), "line 3: the name '..'"),
        (CLEAN.replace("b.fq", ""), "line 3: fastq_1 is empty"),
        (CLEAN.partition("\n")[2], "line 1: 5 cells, and no header"),
        ("My plate\na.fq\n", "line 1: there is no file 'My'. If this is a title"),
        ("x/a.fq\ny/a.fq\n", "line 2: these files and those on line 1 both give the name a"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_bad_sheets_are_refused_with_their_place(tmp_path, content, message):
    with pytest.raises(MpirnaError, match=message):
        read(tmp_path, content)


def test_the_limit_on_rows(tmp_path):
    with pytest.raises(MpirnaError, match="65,537 rows, and a run takes 1 to 65,536"):
        read(tmp_path, "sample,fastq_1\n" + "".join(f"{n},{n}.fq\n" for n in range(65_537)))


@pytest.mark.parametrize("title", ["gvcf", "gVCF", "G.VCF"])
def test_a_gvcf_stands_in_for_reads_and_is_a_note_beside_them(tmp_path, title):
    a, b = read(tmp_path, f"sample,fastq_1,{title}\na,,a.g.vcf.gz\nb,b.fq,b.g.vcf.gz\n")
    assert (a.gvcf, b.gvcf, b.files) == (tmp_path / "a.g.vcf.gz", None, [tmp_path / "b.fq"])
    assert read(tmp_path, f"sample,{title}\na,a.g.vcf.gz\n") == [a]
    for rows in ("a,a.fq,\na,,a.gz", "a,,a.gz\na,a.fq,", "a,,a.gz\na,,b.gz"):
        with pytest.raises(MpirnaError, match="line 3: sample a has a gVCF file and another row"):
            read(tmp_path, f"sample,fastq_1,{title}\n{rows}\n")
