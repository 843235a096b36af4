"""Simulated people with relatives, and stranded libraries of them that are healthy or flawed."""

from collections import defaultdict

import numpy as np

from mpirna.formats.annotation import read_exons
from mpirna.formats.genome import write_genome
from mpirna.genomics.intervals import merged, overlapping
from mpirna.simulation.sequencer import READ_LENGTH, sequence_fragments

ADAPTOR = (b"AGATCGGAAGAGCACACGTCTGAACTCCAGTCAC" + b"ATCTCGTATGCCGTCTTCTGCTTG" * 4)[:READ_LENGTH]


def turned(bases):
    return bases[::-1].translate(bytes.maketrans(b"ACGT", b"TGCA"))


def draw_people(frequencies, count, rng):
    """Each is two rows, which say where a haplotype has ALT."""
    return list(rng.random((count, 2, len(frequencies))) < frequencies)


def child_of(mother, father, rng):
    sites = np.arange(mother.shape[1])
    return np.array([parent[np.cumsum(rng.random(len(sites)) < 0.05) % 2, sites] for parent in (mother, father)])


def family_and_others(frequencies, rng):
    """Two parents, their three children, and three others."""
    mother, father, *others = draw_people(frequencies, 5, rng)
    return [mother, father, *(child_of(mother, father, rng) for _ in range(3)), *others]


def common_frequencies(count, rng):
    return np.clip(rng.beta(0.7, 1.1, count), 0.05, 0.95)


class Population:
    """On a data set's genes that are long enough and overlap no other."""

    def __init__(self, data, folder, genes, bases_per_snp, seed=1):
        self.rng, self.folder = np.random.default_rng(seed), folder
        self.genome = genome = write_genome(data.genome, folder / "genome.fa")
        transcripts, self.genes = defaultdict(lambda: defaultdict(list)), {}
        for exon in read_exons(data.gtf):
            origin = genome.start_of[exon.contig.encode()]
            transcripts[exon.gene, exon.strand][exon.transcript].append((origin + exon.start, origin + exon.end))
        rows = {key: np.concatenate(list(own.values())) for key, own in transcripts.items()}
        for key, own in transcripts.items():
            exons = np.array(sorted(max(own.values(), key=lambda exons: np.diff(exons).sum())))
            others = merged(*np.concatenate([theirs for other, theirs in rows.items() if other != key]).T)
            is_fit = 1000 <= np.diff(exons).sum() <= 3500 and not overlapping(*exons.T, others).any()
            if is_fit and len(self.genes) < genes:
                self.genes[key] = np.concatenate([np.arange(*exon) for exon in exons])
        self.between = np.array([(own.min(), own.max()) for own in rows.values()])
        exonic = np.sort(np.concatenate(list(self.genes.values())))[::40]
        self.sites = exonic[self.rng.random(len(exonic)) < 40 / bases_per_snp]
        self.alts = np.frombuffer(
            genome.bases[self.sites].tobytes().translate(bytes.maketrans(b"ACGT", b"CATG")), np.uint8
        )
        self.frequencies = common_frequencies(len(self.sites), self.rng)

    def rna(self, person, fragments, shares=0.5, length=220, decay=None):
        """So many fragments of each gene, with those shares from the first haplotype. Decay leaves the 3' ends."""
        inserts, copies = [], [self.genome.bases.copy() for _ in person]
        for copy, has_alt in zip(copies, person, strict=True):
            copy[self.sites[has_alt]] = self.alts[has_alt]
        wishes = np.broadcast_arrays(np.zeros(len(self.genes)), fragments, shares)[1:]
        for ((_, strand), sites), count, share in zip(self.genes.items(), *wishes, strict=True):
            rnas = [copy[sites].tobytes() if strand == "+" else turned(copy[sites].tobytes()) for copy in copies]
            for size in self.rng.normal(length, length / 8, int(count)).astype(int):
                room = len(sites) - size
                start = max(0, room - int(self.rng.exponential(decay))) if decay else self.rng.integers(room + 1)
                inserts.append(rnas[int(self.rng.random() > share)][start : start + size])
        return inserts

    def dna(self, fragments):
        pieces = (
            self.genome.bases[at : at + 220].tobytes()
            for at in self.rng.integers(20, self.genome.size - 220, fragments)
        )
        return [turned(own) if self.rng.random() < 0.5 else own for own in pieces if not own.translate(None, b"ACGT")]

    def sequenced(self, name, inserts):
        """As a reverse-stranded library."""
        files, order = [self.folder / f"{name}_{mate}.fq" for mate in (1, 2)], self.rng.permutation(len(inserts))
        pool = np.frombuffer(b"".join(turned(ADAPTOR) + own + ADAPTOR for own in inserts), np.uint8)
        lengths, numbers = np.array(list(map(len, inserts))), np.arange(len(inserts))
        starts = np.cumsum(lengths + 2 * len(ADAPTOR)) - lengths - len(ADAPTOR)
        fragments = [starts[order], lengths[order], 1 + 0 * order, 1101 + 0 * order, numbers, 7 * numbers]
        sequence_fragments(pool, np.column_stack(fragments), files, self.rng)
        return files

    def vcf(self, name, people=None):
        """With their phased genotypes."""
        people = people or {}
        lines = ["##fileformat=VCFv4.2", '##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">']
        lines.append(
            "\t".join(["#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO", *(["FORMAT", *people] if people else [])])
        )
        for n, site in enumerate(self.sites):
            snp = [*self.genome.locus_of(site).split(":"), f"rs{n}", chr(self.genome.bases[site]), chr(self.alts[n])]
            genotypes = ["GT", *(f"{own[0, n]:d}|{own[1, n]:d}" for own in people.values())] if people else []
            lines.append("\t".join([*snp, ".", "PASS", ".", *genotypes]))
        (self.folder / name).write_text("\n".join(lines) + "\n")
        return self.folder / name
