"""GFF3 says by links to parents what GTF repeats on every line."""

import re
from collections.abc import Iterable
from urllib.parse import unquote

_FIRST_ATTRIBUTE = re.compile(r'[^\s";=]+=')
_ATTRIBUTE = re.compile(r'(?:^|;) *([^\s;=]+)=("[^"]*"(?= *(?:;|$))|[^;]*)')
NEVER_PARENTS = {"exon", "CDS", "five_prime_UTR", "three_prime_UTR", "start_codon", "stop_codon"}
_MAX_GENERATIONS = 8
_KIND = "="
"""Among attributes, a name for the feature type that none of them can have."""
_UNFIT_FOR_GTF = {ord(letter): f"%{ord(letter):02X}" for letter in '"\t\r\n'}


def is_gff3(attributes: str) -> bool:
    return bool(_FIRST_ATTRIBUTE.match(attributes))


def has_name_or_parent(attributes: str) -> bool:
    return "Parent=" in attributes or "ID=" in attributes


class Hierarchy:
    def __init__(self, possible_parents: Iterable[tuple[str, str]]) -> None:
        """Each one's feature type and attributes. Parents may come after their children."""
        self._line_of = {name: line for line in possible_parents if (name := _parsed(line[1]).get("ID"))}
        self._last_parent = self._inherited = ""

    def gtf_attributes(self, kind: str, text: str) -> list[str]:
        """For each of a feature's parents: its own attributes, and those that GTF would give it of its ancestors'."""
        own = _parsed(text)
        if not own.get("Parent"):
            typed = own | {_KIND: kind}
            return [_gtf_text(_standard(typed, typed) | own)]
        return [
            self._from_ancestors(parent) + _gtf_text(own | {"Parent": parent}) for parent in own["Parent"].split(",")
        ]

    def _from_ancestors(self, parent: str) -> str:
        if parent != self._last_parent:
            transcript = gene = self._feature(parent)
            for _ in range(_MAX_GENERATIONS):
                if gene.get("Parent"):
                    gene = self._feature(gene["Parent"].partition(",")[0])
            self._last_parent, self._inherited = parent, _gtf_text(_standard(transcript, gene))
        return self._inherited

    def _feature(self, name: str) -> dict[str, str]:
        kind, text = self._line_of.get(name, ("", ""))
        return _parsed(text) | {_KIND: kind} if text else {"ID": name}


def _standard(transcript: dict[str, str], gene: dict[str, str]) -> dict[str, str]:
    """Ensembl's IDs have prefixes such as 'gene:', and its gene_id and transcript_id are those of its GTF files."""
    return {
        "gene_id": _first(gene, "gene_id", "geneID", "ID"),
        "transcript_id": _first(transcript, "transcript_id", "ID"),
        "gene_name": _first(gene, "gene_name", "Name"),
        "gene_biotype": _first(gene, "gene_biotype", "gene_type", "biotype") or _by_kind(gene) or _by_kind(transcript),
        "transcript_biotype": _first(transcript, "transcript_biotype", "transcript_type", "biotype"),
    }


def _by_kind(feature: dict[str, str]) -> str:
    """Some files have no biotype but the feature type, such as tRNA_gene or mRNA."""
    kind = feature.get(_KIND, "").removesuffix("_gene")
    return "protein_coding" if kind == "mRNA" else kind if re.search("RNA$|^pseudogene$|^protein_coding$", kind) else ""


def _first(attributes: dict[str, str], *names: str) -> str:
    return next(filter(None, map(attributes.get, names)), "")


def _parsed(text: str) -> dict[str, str]:
    return {name: value.strip() for name, value in _ATTRIBUTE.findall(text)}


def _gtf_text(attributes: dict[str, str]) -> str:
    values = ((name, unquote(value).translate(_UNFIT_FOR_GTF)) for name, value in attributes.items() if value)
    return "".join(f'{name} "{value}"; ' for name, value in values)
