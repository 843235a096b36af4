# The row by which duplicates are judged. `duplicates.ENDS` is its numpy twin.
from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint16_t

cdef enum:
    # A pair's end sorts ahead of the lone reads that it makes duplicates.
    PAIR_END = 0
    LONE_READ = 1
    PAIR = 2

cdef enum:
    NO_TILE = -1

cdef packed struct End:
    int64_t low  # contig and unclipped 5' position, of the lower mate in a pair
    int64_t high  # of the higher mate, and zero outside pairs
    int64_t template_number
    int32_t position  # of the lower mate; with the template, its place in a sorted file
    int16_t x  # Picard 3.4 keeps only 16 bits of these three, which decide its ties
    int16_t y
    int16_t tile
    int16_t score
    uint16_t library
    uint16_t group
    uint8_t kind
    uint8_t strands  # bit 0: the lower mate is reversed; bit 1: the higher one is; bit 2: this is a pair
    uint8_t first_is_reverse
    uint8_t padding
