"""The records that stretches of the genome have given so far, in a journal that outlives the run."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from mpirna.formats.state.journal import Journal, JournalWriter, entry_name
from mpirna.formats.vcf import Vcf

CALLS, BLOCKS = "calls", "blocks"
_NOTHING = Vcf([], [])
_PAIR_HMM = "PairHMM "


@dataclass(frozen=True)
class Found:
    calls: Vcf = _NOTHING
    blocks: Vcf = _NOTHING
    """The gVCF."""
    pair_hmm: str = ""


class CallWriter:
    def __init__(self, folder: Path) -> None:
        self._writer, self._has_header = JournalWriter(folder), False

    def add(self, sites: range, found: Found) -> None:
        entries = {f"{_PAIR_HMM}{found.pair_hmm}": b""} if found.pair_hmm else {}
        if found.calls.header and not self._has_header:
            entries |= {f"header of {BLOCKS}": b"".join(found.blocks.header)}
            entries |= {f"header of {CALLS}": b"".join(found.calls.header)}
            self._has_header = True
        # The calls come last, and so tell that the stretch is done.
        for kind, vcf in ((BLOCKS, found.blocks), (CALLS, found.calls)):
            entries[entry_name(kind, sites)] = b"".join(vcf.records)
        self._writer.append(entries)


class CallJournal:
    def __init__(self, folder: Path) -> None:
        self._entries = entries = Journal(folder)
        edges = sorted(tuple(map(int, name.split()[1:])) for name in entries if name.startswith(CALLS))
        self.stretches = [range(*pair) for pair in edges]
        self.pair_hmm = sorted(name.removeprefix(_PAIR_HMM) for name in entries if name.startswith(_PAIR_HMM))

    def header(self, kind: str) -> list[bytes]:
        return self._entries.get(f"header of {kind}", b"").splitlines(keepends=True)

    def records(self, kind: str, near: range | None = None) -> Iterator[tuple[range, list[bytes]]]:
        """Of all stretches, or of those that reach into `near`."""
        for sites in self.stretches:
            if near is None or (sites.start < near.stop and near.start < sites.stop):
                yield sites, self._entries[entry_name(kind, sites)].splitlines(keepends=True)

    def in_parts(self, stored_bytes: int) -> list[range]:
        """Neighbouring stretches together, whose calls take about so many bytes here."""
        parts, total = dict[int, range](), 0
        for sites in self.stretches:
            parts[total // stored_bytes] = range(parts.get(total // stored_bytes, sites).start, sites.stop)
            total += self._entries.stored_bytes(entry_name(CALLS, sites))
        return list(parts.values())
