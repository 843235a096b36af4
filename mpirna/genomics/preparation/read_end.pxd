# The row by which duplicates are judged. `duplicates.ENDS` is its numpy twin.
from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint16_t

# These are the kinds of rows: one mate of a mapped pair, a read without a mapped mate, and both mates together.
cdef enum:
    # A pair's end sorts ahead of the lone reads that it makes duplicates.
    PAIR_END = 0
    LONE_READ = 1
    PAIR = 2

cdef enum:
    NO_TILE = -1

# These are the bits of `End.strands`.
cdef enum:
    LOWER_IS_REVERSE = 1
    HIGHER_IS_REVERSE = 2
    IS_PAIR = 4

cdef packed struct End:
    # This is the key of the contig and unclipped 5' position. In a pair it is that of the lower mate.
    int64_t low
    # This is the key of the higher mate, and zero outside pairs.
    int64_t high
    int64_t template_number
    # This is the position of the lower mate. With the template number, it gives the order in a sorted file.
    int32_t position
    # Picard 3.4 keeps only 16 bits of these three, which decide its ties.
    int16_t x
    int16_t y
    int16_t tile
    int16_t score
    uint16_t library
    uint16_t group
    uint8_t kind
    uint8_t strands
    uint8_t first_is_reverse
    uint8_t padding
