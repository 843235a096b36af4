# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Reducing each template to the rows by which its duplicates are found."""
from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memset

from mpirna.formats.bam_layout cimport (
    FIRST, MATE_UNMAPPED, PAIRED, QC_FAIL, REVERSE, SECONDARY, SUPPLEMENTARY, UNMAPPED, Record, name_of,
    qualities_of, unclipped_five_prime,
)
from mpirna.genomics.preparation.read_end cimport (
    HIGHER_IS_REVERSE, IS_PAIR, LONE_READ, LOWER_IS_REVERSE, NO_TILE, PAIR, PAIR_END, End,
)

import numpy as np

cdef enum:
    LOWEST_SCORED_QUALITY = 15
    # One read's score is capped, so that a pair's fits 16 bits.
    HIGHEST_SCORE = 16383


cdef inline int16_t score_of(const Record* record) noexcept nogil:
    """Return the sum of the read's good qualities. A read that failed quality control scores below all others."""
    cdef const uint8_t* qualities = qualities_of(record)
    cdef int64_t total = 0
    cdef int i
    for i in range(record.length):
        total += qualities[i] if qualities[i] >= LOWEST_SCORED_QUALITY else 0
    total = min(total, <int64_t>HIGHEST_SCORE)
    if record.flag & QC_FAIL:
        total -= HIGHEST_SCORE + 1
    return total


cdef inline bint parse_leading_number(const char* text, int32_t* number) noexcept nogil:
    """Store the integer that `text` starts with in `number`, and tell whether it has any digit. It wraps at 32 bits."""
    cdef bint negative = text[0] == b"-"
    cdef uint32_t value = 0
    cdef int i = negative
    while b"0" <= text[i] <= b"9":
        value = 10 * value + (text[i] - <char>b"0")
        i += 1
    number[0] = <int32_t>(0 - value if negative else value)
    return i > negative


cdef void locate_on_flow_cell(const Record* record, End* end) noexcept nogil:
    """Set the tile, x and y of `end` from the record's name, or set NO_TILE if the name does not give them.

    Illumina names have five or seven fields, of which the last three are tile, x and y.
    """
    cdef const char* name = name_of(record)
    cdef const char* fields[7]
    cdef int count = 1
    cdef int i
    cdef int32_t tile = 0
    cdef int32_t x = 0
    cdef int32_t y = 0
    end.tile = NO_TILE
    end.x = -1
    end.y = -1
    for i in range(1, record.name_length - 1):
        if name[i] == b":":
            if count == 7:
                return
            fields[count] = name + i + 1
            count += 1
    if (
        (count == 5 or count == 7)
        and parse_leading_number(fields[count - 3], &tile)
        and parse_leading_number(fields[count - 2], &x)
        and parse_leading_number(fields[count - 1], &y)
    ):
        end.tile = <int16_t>tile
        end.x = <int16_t>x
        end.y = <int16_t>y


cdef inline bint is_reverse(const Record* record) noexcept nogil:
    return (record.flag & REVERSE) != 0


cdef inline bint has_mapped_mate(const Record* record) noexcept nogil:
    return (record.flag & (PAIRED | MATE_UNMAPPED)) == PAIRED and record.mate_contig >= 0


cdef inline bint is_primary(const Record* record) noexcept nogil:
    """Tell whether the record is mapped, and neither secondary nor supplementary."""
    return not record.flag & (UNMAPPED | SECONDARY | SUPPLEMENTARY)


cdef inline bint are_mates(const Record* a, const Record* b) noexcept nogil:
    """Tell whether both records have a mapped mate, and just one of them is the first of its pair."""
    return has_mapped_mate(a) and has_mapped_mate(b) and (a.flag ^ b.flag) & FIRST


cdef inline int64_t five_prime_key(const Record* record) noexcept nogil:
    """Return one number that has the contig from bit 32 up, and the unclipped 5' position in bits 0 to 31."""
    # Clips can put the position below zero, hence the bias.
    return (<int64_t>record.contig << 32) + unclipped_five_prime(record) + (1 << 30)


cdef void describe_read(const Record* record, End* end) noexcept nogil:
    """Fill in `end` for one record: a lone read, or one mate of a pair."""
    end.low = five_prime_key(record)
    end.strands = is_reverse(record)
    end.position = record.position
    end.kind = PAIR_END if has_mapped_mate(record) else LONE_READ
    if end.kind == LONE_READ:
        end.score = score_of(record)
        locate_on_flow_cell(record, end)


cdef void describe_pair(const Record* lower, const Record* higher, End* end) noexcept nogil:
    """Fill in `end` for a pair. The mates come in input order, and are swapped here if `higher` lies lower."""
    end.low = five_prime_key(lower)
    end.high = five_prime_key(higher)
    if end.high < end.low or (end.high == end.low and higher.position < lower.position):
        lower, higher = higher, lower
        end.low, end.high = end.high, end.low
    end.kind = PAIR
    end.position = lower.position
    end.strands = IS_PAIR | (is_reverse(lower) * LOWER_IS_REVERSE) | (is_reverse(higher) * HIGHER_IS_REVERSE)
    if end.low == end.high and is_reverse(lower) != is_reverse(higher):
        # Neither mate is the lower, so the forward one is taken for it.
        end.strands = IS_PAIR | HIGHER_IS_REVERSE
    end.first_is_reverse = is_reverse(lower if lower.flag & FIRST else higher)
    end.score = score_of(lower) + score_of(higher)
    locate_on_flow_cell(lower, end)


def describe_templates(
    const uint8_t[::1] data,
    const int64_t[::1] starts,
    const int64_t[::1] templates,
    const int64_t[::1] groups,
    const int64_t[::1] libraries,
    bint with_pair_ends,
):
    """Return an `End` row for each pair and each lone read, as bytes.

    The records begin at `starts` in `data`.
    `templates` has each record's template number. The records of one template must lie together.
    `groups` has each record's read group, and `libraries` has each read group's library.
    `with_pair_ends` asks for a row for each mate of a pair too.

    A template that holds several reads or pairs is described by its first.
    """
    cdef Py_ssize_t total = starts.shape[0]
    cdef Py_ssize_t i = 0
    cdef Py_ssize_t count = 0
    rows = np.empty((total + total // 2 + 1) * sizeof(End), np.uint8)
    cdef uint8_t[::1] view = rows
    cdef End* out = <End*>&view[0]
    cdef const Record* mates[2]
    cdef const Record* record
    # This has the fields that all rows of one template share.
    cdef End shared
    cdef int found, mate
    memset(&shared, 0, sizeof(End))
    with nogil:
        while i < total:
            shared.template_number = templates[i]
            found = 0
            while i < total and templates[i] == shared.template_number:
                record = <const Record*>&data[starts[i]]
                if is_primary(record) and (found == 0 or (found == 1 and are_mates(mates[0], record))):
                    mates[found] = record
                    found += 1
                    shared.group = groups[i]
                    shared.library = libraries[groups[i]]
                i += 1
            if found == 2:
                out[count] = shared
                describe_pair(mates[0], mates[1], &out[count])
                count += 1
            for mate in range(found):
                if with_pair_ends or not has_mapped_mate(mates[mate]):
                    out[count] = shared
                    describe_read(mates[mate], &out[count])
                    count += 1
    return rows[:count * sizeof(End)].copy()
