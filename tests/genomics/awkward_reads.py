"""A small genome with known sites, and thousands of alignments chosen to be hard to prepare."""

import random
import re
from dataclasses import dataclass, replace
from itertools import pairwise

from mpirna.formats.bam import ReadGroup

CONTIGS = ("one", "two", "three")
CONTIG_LENGTH = 9000
GROUPS = (
    ReadGroup("a", "S", "first", "lane.2"),
    ReadGroup("ab", "S", "first", "lane.1"),
    ReadGroup("c", "S", "another", "lane.1"),
    ReadGroup("d", "S", "third", "lane.10"),
)


@dataclass(frozen=True)
class Alignment:
    contig: str
    position: int
    cigar: tuple[tuple[int, str], ...]
    bases: str
    qualities: str
    reverse: bool

    @property
    def end(self):
        return self.position + sum(length for length, operation in self.cigar if operation in "MDN=X")

    @property
    def cigar_text(self):
        return "".join(f"{length}{operation}" for length, operation in self.cigar)


class AwkwardSample:
    def __init__(self, seed, longest_read):
        self.random = random.Random(seed)
        self.longest_read = longest_read
        self.sequences = {name: self.bases(CONTIG_LENGTH) for name in CONTIGS}
        self.introns = {name: self.crowded_introns() for name in CONTIGS}
        self.names = set()

    def chance(self, probability):
        return self.random.random() < probability

    def bases(self, count):
        return "".join(self.random.choices("ACGTN", [50, 50, 50, 50, 1], k=count))

    def crowded_introns(self):
        """Their ends by their start. Rivals lie a few bases apart, so several can clip one overhang."""
        introns, start = {}, 300
        while start < CONTIG_LENGTH - 2500:
            end = start + self.random.choice([25, 60, 150, 300])
            for _ in range(3):
                introns.setdefault(start + self.random.randrange(9), []).append(end + self.random.randrange(9))
            start = end + self.random.choice([20, 45, 130, 250])
        return introns

    def fasta(self):
        return "".join(f">{name}\n{sequence}\n" for name, sequence in self.sequences.items())

    def vcf(self):
        lines = ["##fileformat=VCFv4.2", '##INFO=<ID=END,Number=1,Type=Integer,Description="End">']
        lines.append("#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO")
        for name, sequence in self.sequences.items():
            for position in sorted(self.random.sample(range(CONTIG_LENGTH - 20), 900)):
                allele = sequence[position : position + self.random.choice([1, 1, 1, 2, 5])]
                rest = f"<DEL>\t.\t.\tEND={position + 12}" if self.chance(0.03) else f"{allele}A\t.\t.\t."
                lines.append(f"{name}\t{position + 1}\t.\t{allele}\t{rest}")
        return "\n".join(lines) + "\n"

    def qualities(self, count):
        if self.chance(0.5):
            return "I" * count  # for ties
        middle = "".join(self.random.choices("#&'/05?II", k=count))
        head, tail = (self.random.choice([0, 0, 1, 7]) for _ in range(2))
        return "#" * head + middle[head : count - tail] + "#" * tail

    def gap(self, beside_intron):
        kinds = ["", "", "", "I", "D"] if beside_intron else ["I", "D", "I", "D", "ID", "DI"]
        return [(self.random.randint(1, 4), operation) for operation in self.random.choice(kinds)]

    def core(self, contig, position, length):
        """Matches, indels and the introns on the way, of which some are run into instead."""
        cigar = []
        while True:
            run = 0
            while run < length and not (run and self.chance(0.01)):
                if run and position + run in self.introns[contig] and self.chance(0.4):
                    break
                run += 1
            cigar.append((run, "M"))
            position, length = position + run, length - run
            if not length:
                return cigar
            if position in self.introns[contig]:
                before, after = self.gap(True), self.gap(True)
                end = self.random.choice(self.introns[contig][position])
                deleted = sum(n for n, operation in before if operation == "D")
                between = [*before, (end - position - deleted, "N"), *after]
            else:
                between = self.gap(False)
            cigar += between
            position += sum(n for n, operation in between if operation != "I")

    def alignment(self, contig, position, reverse):
        length = self.longest_read - 100 if self.longest_read > 500 and self.chance(0.01) else 0
        cigar = self.core(contig, position, length or self.random.choice([20, 50, 76, 100]))
        for operation, probability in (("I", 0.03), ("S", 0.25), ("H", 0.05)):
            cigar = [(self.random.randint(1, 9), operation)] * self.chance(probability) + cigar
            cigar = cigar + [(self.random.randint(1, 9), operation)] * self.chance(probability)
        bases, at = "", position
        for n, operation in cigar:
            bases += self.sequences[contig][at : at + n] if operation == "M" else self.bases(n * (operation in "IS"))
            at += n * (operation in "MDN")
        noise = self.random.choice([0, 0.01, 0.05, 0.2])
        bases = "".join(self.bases(1) if self.chance(noise) else base for base in bases)
        return Alignment(contig, position, tuple(cigar), bases, self.qualities(len(bases)), reverse)

    def anywhere(self):
        position = self.random.choice([0, 1, 400, 1000]) if self.chance(0.05) else self.random.randrange(6000)
        return self.alignment(self.random.choice(CONTIGS), position, self.chance(0.5))

    def mate_of(self, read):
        if self.chance(0.08):
            return self.anywhere()
        offset = self.random.choice([0, self.random.randint(-30, 30), self.random.randint(0, 200)])
        position = max(0, read.position + (-offset if read.reverse else offset))
        if self.chance(0.05):  # both 5' ends at about one place
            position = read.end - 1 if read.reverse else max(0, read.position - 19)
        return self.alignment(read.contig, position, read.reverse != self.chance(0.9))

    def copy_of(self, read):
        """The same molecule read again, perhaps with a clip that moves its position but not its 5' end."""
        read = replace(read, qualities=self.qualities(len(read.bases)))
        (length, operation), *rest = read.cigar
        if operation == "M" and length > 3 and self.chance(0.3):
            return replace(read, position=read.position + 3, cigar=((3, "S"), (length - 3, "M"), *rest))
        return read

    def name(self, corner):
        while True:
            x, y = (origin + self.random.choice([0, 100, 101, self.random.randrange(350)]) for origin in corner)
            place = f"{self.random.choice([1101, 1101, 1101, 7])}:{x}:{y}"
            serial = self.random.randrange(10**6)
            forms = [f"M:{serial}:{place}#0", f"M:{serial}:F:1:{place}", f"SRR1.{serial}", f"M:{serial}:1:{place}"]
            name = self.random.choices(forms, [4, 4, 2, 1])[0]
            if name not in self.names:
                self.names.add(name)
                return name

    def templates(self, molecules):
        """Each template as its lines of SAM, in a random input order."""
        templates = []
        for _ in range(molecules):
            read = self.anywhere()
            mate = self.mate_of(read)
            corner = self.random.choice([(1000, 2000), (32600, 65400), (150000, 20)])
            group, lone_share = self.random.choice(GROUPS), self.random.choice([0, 0, 0.2, 1])
            for _ in range(self.random.choice([1, 1, 1, 2, 3, 4, 12])):
                reads = [self.copy_of(read), self.copy_of(mate)]
                if self.chance(0.2):
                    reads.reverse()
                own_group = self.random.choice(GROUPS) if self.chance(0.2) else group
                templates.append(self.template(self.name(corner), own_group, reads, self.chance(lone_share)))
        self.random.shuffle(templates)
        return templates

    def template(self, name, group, reads, is_lone):
        tags = [f"RG:Z:{group.id}", "NH:i:1", "NM:i:2", "MD:Z:9", "XB:B:s,1,2"]
        flag = 0x200 * self.chance(0.03) | 0x400 * self.chance(0.05)
        mapq = self.random.choice([60, 60, 60, 255, 3, 0])
        read, mate = reads
        if is_lone and self.chance(0.5):
            records = [_line(name, flag, mapq, read, None, tags)]
        elif is_lone:
            place = f"{read.contig}\t{read.position + 1}"
            fields = [name, str(flag | 0x85 | 0x20 * read.reverse), place, "0\t*", place, "0"]
            records = [_line(name, flag | 0x49, mapq, read, None, tags)]
            records.append("\t".join([*fields, mate.bases, mate.qualities, *tags]))
        else:
            records = self.pair(name, flag, mapq, reads, tags)[: 1 if self.chance(0.04) else 2]
            if self.chance(0.1):
                records += self.pair(name, flag | 0x100, 3, [self.anywhere(), mate], tags)
            if self.chance(0.05):
                chimeric = [*tags, f"SA:Z:{read.contig},{read.position + 1},+,{read.cigar_text},60,0;"]
                records.append(_line(name, flag | 0x841, mapq, self.anywhere(), mate, chimeric))
        self.random.shuffle(records)
        return records

    def pair(self, name, flag, mapq, reads, tags):
        with_mate_cigar = self.chance(0.5)
        return [
            _line(name, flag | which, mapq, read, mate, tags + [f"MC:Z:{mate.cigar_text}"] * with_mate_cigar)
            for which, (read, mate) in zip((0x41, 0x81), pairwise([*reads, reads[0]]), strict=True)
        ]


def _line(name, flag, mapq, read, mate, tags):
    mate_fields = [read.contig, read.position + 1, 0] if flag & 1 else ["*", 0, 0]
    if mate:
        size = mate.position - read.end if read.reverse else mate.end - read.position
        mate_fields = [mate.contig, mate.position + 1, size * (mate.contig == read.contig)]
        flag |= 0x20 * mate.reverse
    fields = [name, flag | 0x10 * read.reverse, read.contig, read.position + 1, mapq, read.cigar_text]
    return "\t".join(map(str, [*fields, *mate_fields, read.bases, read.qualities, *tags]))


def merge_soft_clips(line):
    """GATK writes 5S7S for 12S where a clip follows an insertion that adjoins a deletion."""
    return re.sub(r"(?<=I)(\d+)S(\d+)S", lambda clips: f"{int(clips[1]) + int(clips[2])}S", line)
