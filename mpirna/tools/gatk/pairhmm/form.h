/* What the scoring and the forms share. A row is a base of a read, and a column is a base of a haplotype. */
#ifndef MPIRNA_FORM_H
#define MPIRNA_FORM_H

#include "pairhmm.h"

/* Every form has this many lanes, however wide its registers are, so that all forms drop the same cells. */
enum { LANES = 16 };

/* Stands for a probability of 1. It leaves room for very small probabilities in single precision. */
#define CERTAIN 0x1p100f

typedef struct {
    _Alignas(64) float lane[LANES];
} Floats;

typedef struct {
    _Alignas(64) int32_t lane[LANES];
} Ints;

/* The model's probabilities at one base of a read. A base is a set, with a bit for each of A, C, G and T. */
#define ROW_FIELDS(Set, Probability)                                                                                  \
    Set base;                                                                                                         \
    Probability match, mismatch;                                                                                      \
    /* These lead to the next column of this row. */                                                                  \
    Probability open_deletion, extend_deletion;                                                                       \
    /* These lead to the next row. */                                                                                 \
    Probability match_to_match, gap_to_match, open_insertion, extend_insertion;

typedef struct {
    ROW_FIELDS(int32_t, float)
} Row;

/* The same row of several reads, with a read in each lane. */
typedef struct {
    ROW_FIELDS(Ints, Floats)
} RowOfReads;

/* Stretches of haplotypes, with one in each lane. */
typedef struct {
    const Ints *columns;
    Ints widths;
    int width;       /* The largest of the widths. */
    int start_count; /* An alignment may start in this many columns, from the first on. */
} Block;

struct Form {
    const char *name;

    /* For each of `width` columns, writes to `bounds` the probability that an alignment which starts there emits the
       rows. `spare` has room for as many columns. */
    void (*bound_starts)(const RowOfReads *rows, int row_count, const uint8_t *bases, int width, Floats *bounds,
                         Floats *spare);

    /* Writes to `sums` the probability of all alignments of the rows, leaving out cells in which no lane exceeds
       `cutoff`. `spare` has room for twice the block's columns. Returns whether an alignment ran past the last one. */
    bool (*sum_alignments)(const Row *rows, int row_count, const Block *block, float cutoff, Floats *sums,
                           Floats *spare);
};

extern const Form PORTABLE_FORM;
#ifdef __x86_64__
extern const Form AVX2_FORM, AVX512_FORM;
#endif

#endif
