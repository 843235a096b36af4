# A CIGAR that can be clipped, shared by splitting and recalibration.
from libc.stdint cimport int64_t, uint32_t

from mpirna.formats.bam_layout cimport (
    DELETION, HARD_CLIP, INSERTION, SOFT_CLIP, Record, cigar_at, is_clip, length_of, operation_of, uses_read,
    uses_reference,
)

cdef enum:
    MAX_ELEMENTS = 65536

cdef struct Alignment:
    int64_t position
    # This is the length of the read, with its soft clips.
    int length
    int hard_left, soft_left, soft_right, hard_right
    # The core is the `count` elements between the clips, in memory that the caller owns.
    int count
    uint32_t* core

cdef inline uint32_t element_of(int64_t length, uint32_t operation) noexcept nogil:
    """Return a CIGAR element, which has `length` in bits 4 to 31 and `operation` in bits 0 to 3."""
    return (<uint32_t>length << 4) | operation

cdef inline void begin(Alignment* alignment, int64_t position, uint32_t* memory) noexcept nogil:
    """Start an empty alignment at `position`, whose core will be kept in `memory`."""
    alignment.position = position
    alignment.core = memory
    alignment.length = alignment.count = 0
    alignment.hard_left = alignment.soft_left = alignment.soft_right = alignment.hard_right = 0

cdef inline void append(Alignment* alignment, uint32_t element) noexcept nogil:
    """Add one CIGAR element at the alignment's end. A clip counts as a left one while the core is empty."""
    cdef int length = length_of(element)
    if uses_read(element):
        alignment.length += length
    if not is_clip(element):
        alignment.core[alignment.count] = element
        alignment.count += 1
    elif operation_of(element) == SOFT_CLIP:
        if alignment.count:
            alignment.soft_right += length
        else:
            alignment.soft_left += length
    else:
        if alignment.count:
            alignment.hard_right += length
        else:
            alignment.hard_left += length

cdef inline void load(Alignment* alignment, const Record* record, uint32_t* memory) noexcept nogil:
    """Fill in `alignment` from the record's position and CIGAR. Its core will be kept in `memory`."""
    cdef int i
    begin(alignment, record.position, memory)
    for i in range(record.cigar_length):
        append(alignment, cigar_at(record, i))

cdef inline int unload(const Alignment* alignment, uint32_t* elements) noexcept nogil:
    """Write the whole CIGAR to `elements`, and return its number of elements."""
    cdef int count = 0
    cdef int i
    # Each clip is written, but an empty one is not counted, so that the next element overwrites it.
    elements[count] = element_of(alignment.hard_left, HARD_CLIP)
    count += alignment.hard_left > 0
    elements[count] = element_of(alignment.soft_left, SOFT_CLIP)
    count += alignment.soft_left > 0
    for i in range(alignment.count):
        elements[count + i] = alignment.core[i]
    count += alignment.count
    elements[count] = element_of(alignment.soft_right, SOFT_CLIP)
    count += alignment.soft_right > 0
    elements[count] = element_of(alignment.hard_right, HARD_CLIP)
    return count + (alignment.hard_right > 0)

cdef inline int unclipped_bases(const Alignment* alignment) noexcept nogil:
    return alignment.length - alignment.soft_left - alignment.soft_right

cdef inline int64_t end_position(const Alignment* alignment) noexcept nogil:
    """Return the position just past the last aligned one."""
    cdef int64_t end = alignment.position
    cdef int i
    for i in range(alignment.count):
        if uses_reference(alignment.core[i]):
            end += length_of(alignment.core[i])
    return end

cdef inline void tidy(Alignment* alignment) noexcept nogil:
    """Bring the core into GATK's normal form.

    Like elements are merged, a deletion goes ahead of an adjacent insertion, and no deletion is left at either end.
    As in GATK, losing a leading deletion does not move the position.
    """
    cdef uint32_t* core = alignment.core
    cdef int64_t deleted = 0
    cdef int64_t inserted = 0
    cdef int count = 0
    cdef int i
    cdef uint32_t element
    for i in range(alignment.count):
        element = core[i]
        if operation_of(element) == DELETION:
            deleted += length_of(element)
        elif operation_of(element) == INSERTION:
            inserted += length_of(element)
        elif length_of(element):
            if deleted and count:
                core[count] = element_of(deleted, DELETION)
                count += 1
            if inserted:
                core[count] = element_of(inserted, INSERTION)
                count += 1
            deleted = inserted = 0
            if count and operation_of(core[count - 1]) == operation_of(element):
                core[count - 1] += length_of(element) << 4
            else:
                core[count] = element
                count += 1
    if inserted:
        core[count] = element_of(inserted, INSERTION)
        count += 1
    alignment.count = count

cdef inline void clip_before(Alignment* alignment, int base) noexcept nogil:
    """Soft-clip the read's bases before `base`, and any gap that follows them."""
    cdef uint32_t* core = alignment.core
    cdef int dropped = 0
    cdef int taken, i
    while dropped < alignment.count:
        taken = length_of(core[dropped])
        if uses_read(core[dropped]):
            taken = max(0, min(taken, base - alignment.soft_left))
            alignment.soft_left += taken
        if uses_reference(core[dropped]):
            alignment.position += taken
        core[dropped] -= <uint32_t>taken << 4
        if length_of(core[dropped]):
            break
        dropped += 1
    alignment.count -= dropped
    for i in range(alignment.count):
        core[i] = core[i + dropped]
    tidy(alignment)

cdef inline void clip_from(Alignment* alignment, int base) noexcept nogil:
    """Soft-clip the read's bases from `base` on, and any gap that precedes them."""
    cdef uint32_t* last
    cdef int taken
    while alignment.count:
        last = &alignment.core[alignment.count - 1]
        if uses_read(last[0]):
            taken = max(0, min(<int>length_of(last[0]), alignment.length - alignment.soft_right - base))
            alignment.soft_right += taken
            last[0] -= <uint32_t>taken << 4
            if length_of(last[0]):
                break
        alignment.count -= 1
    tidy(alignment)
