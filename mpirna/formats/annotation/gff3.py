"""GFF3 attributes as GTF writes them. GFF3 says by links to parents what GTF repeats on every line."""

import re
from collections.abc import Iterable
from urllib.parse import unquote

_FIRST_ATTRIBUTE = re.compile(r'[^\s";=]+=')
_ATTRIBUTE = re.compile(r'(?:^|;) *([^\s;=]+)=("[^"]*"(?= *(?:;|$))|[^;]*)')
NEVER_PARENTS = {"exon", "CDS", "five_prime_UTR", "three_prime_UTR", "start_codon", "stop_codon"}
_MAX_GENERATIONS = 8
_KIND = "="
"""The key under which a feature's type is kept among its attributes. No real attribute can have this name."""
_UNFIT_FOR_GTF = {ord(letter): f"%{ord(letter):02X}" for letter in '"\t\r\n'}


def is_gff3(attributes: str) -> bool:
    """Tell whether a line's attributes are written as in GFF3, which is `name=value`."""
    return bool(_FIRST_ATTRIBUTE.match(attributes))


def has_name_or_parent(attributes: str) -> bool:
    return "Parent=" in attributes or "ID=" in attributes


class Hierarchy:
    """The features of a GFF3 file that others can name as their parent."""

    def __init__(self, possible_parents: Iterable[tuple[str, str]]) -> None:
        """Take the feature type and attributes of each of them in advance, as parents may come after their children."""
        self._line_of: dict[str, tuple[str, str]] = {}
        for line in possible_parents:
            feature_id = _parsed(line[1]).get("ID")
            if feature_id:
                self._line_of[feature_id] = line
        self._last_parent = ""
        self._inherited = ""

    def gtf_attributes(self, kind: str, text: str) -> list[str]:
        """Return a feature's attributes as GTF text, once for each of its parents.

        Each text has the attributes that GTF would repeat from the feature's ancestors, and then those of its line.
        """
        attributes = _parsed(text)
        if not attributes.get("Parent"):
            feature = attributes | {_KIND: kind}
            return [_gtf_text(_standard_attributes(feature, feature) | attributes)]
        parents = attributes["Parent"].split(",")
        return [self._from_ancestors(parent) + _gtf_text(attributes | {"Parent": parent}) for parent in parents]

    def _from_ancestors(self, parent: str) -> str:
        """Return the GTF text that a child of `parent` inherits. The last answer is kept for the next child."""
        if parent != self._last_parent:
            transcript = self._feature(parent)
            # The gene is the most distant ancestor.
            gene = transcript
            for _ in range(_MAX_GENERATIONS):
                if gene.get("Parent"):
                    gene = self._feature(gene["Parent"].partition(",")[0])
            self._inherited = _gtf_text(_standard_attributes(transcript, gene))
            self._last_parent = parent
        return self._inherited

    def _feature(self, name: str) -> dict[str, str]:
        """Return the attributes and the type of the feature with this ID. One that the file lacks has only its ID."""
        kind, text = self._line_of.get(name, ("", ""))
        if not text:
            return {"ID": name}
        return _parsed(text) | {_KIND: kind}


def _standard_attributes(transcript: dict[str, str], gene: dict[str, str]) -> dict[str, str]:
    """Return the attributes that GTF has on every line of this transcript.

    ID is the last choice. Ensembl's IDs have prefixes such as 'gene:', while its gene_id and transcript_id are those
    of its GTF files.
    """
    given_biotype = _first_value(gene, "gene_biotype", "gene_type", "biotype")
    return {
        "gene_id": _first_value(gene, "gene_id", "geneID", "ID"),
        "transcript_id": _first_value(transcript, "transcript_id", "ID"),
        "gene_name": _first_value(gene, "gene_name", "Name"),
        "gene_biotype": given_biotype or _biotype_from_kind(gene) or _biotype_from_kind(transcript),
        "transcript_biotype": _first_value(transcript, "transcript_biotype", "transcript_type", "biotype"),
    }


def _biotype_from_kind(feature: dict[str, str]) -> str:
    """Return the biotype that a feature type such as tRNA_gene or mRNA implies, or "". Some files give no other."""
    kind = feature.get(_KIND, "").removesuffix("_gene")
    if kind == "mRNA":
        return "protein_coding"
    return kind if re.search("RNA$|^pseudogene$|^protein_coding$", kind) else ""


def _first_value(attributes: dict[str, str], *names: str) -> str:
    """Return the value of the first of these attributes that is there and not empty, or ""."""
    return next(filter(None, map(attributes.get, names)), "")


def _parsed(text: str) -> dict[str, str]:
    return {name: value.strip() for name, value in _ATTRIBUTE.findall(text)}


def _gtf_text(attributes: dict[str, str]) -> str:
    """Return the attributes that have a value as GTF writes them. Only quotes, tabs and line ends stay escaped."""
    values = ((name, unquote(value).translate(_UNFIT_FOR_GTF)) for name, value in attributes.items() if value)
    return "".join(f'{name} "{value}"; ' for name, value in values)
