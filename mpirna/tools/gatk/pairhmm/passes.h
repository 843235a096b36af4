/* The two inner loops, written once. Each form includes this file after it has defined:

     PART_LANES     how many lanes fit in one of its registers
     TARGET         the attribute that lets a function use its instructions
     ANY_ABOVE      whether any lane of one register exceeds that of another

   Only additions and multiplications are used, and setup.py forbids fusing them, so all forms round alike. */
#include "form.h"

enum { PARTS = LANES / PART_LANES };

typedef float Part __attribute__((vector_size(4 * PART_LANES), may_alias));
typedef int32_t IntPart __attribute__((vector_size(4 * PART_LANES), may_alias));

#define EACH_PART _Pragma("GCC unroll 4") for (int part = 0; part < PARTS; part++)
#define PART(floats) (((Part *)(floats).lane)[part])
#define INT_PART(ints) (((const IntPart *)(ints).lane)[part])
#define IN_ALL_LANES(value) ((value) - (Part){0})
#define INLINE static inline __attribute__((always_inline)) TARGET

/* Far too small to show in a result. It keeps a hopeless lane from becoming subnormal, which many CPUs do slowly. */
#define TRICKLE 0x1p-30f

INLINE Part emission(IntPart shared_bases, Part match, Part mismatch) {
    IntPart differs = shared_bases == 0;
    return (Part)((IntPart)match ^ (((IntPart)match ^ (IntPart)mismatch) & differs));
}

INLINE bool sum_exceeds(const Part *first, const Part *second, Part cutoff) {
    bool exceeds = false;
    EACH_PART exceeds |= ANY_ABOVE(first[part] + second[part], cutoff);
    return exceeds;
}

INLINE bool column_matters(const Floats *into_match, const Floats *into_insertion, Part cutoff) {
    return sum_exceeds((const Part *)into_match->lane, (const Part *)into_insertion->lane, cutoff);
}

/* The backward algorithm. Each cell holds the probability of emitting the rest of the rows from there. */
static TARGET void bound_starts(const RowOfReads *restrict rows, int row_count, const uint8_t *restrict bases,
                                int width, Floats *restrict from_match, Floats *restrict from_insertion) {
    for (int column = 0; column < width; column++) {
        EACH_PART {
            PART(from_match[column]) = IN_ALL_LANES(0.0f);
            PART(from_insertion[column]) = IN_ALL_LANES(CERTAIN);
        }
    }
    for (int row_number = row_count - 1; row_number >= 0; row_number--) {
        const RowOfReads *row = &rows[row_number];
        Part diagonal[PARTS] = {0};
        Part deletion[PARTS] = {0};
        for (int column = width - 1; column >= 0; column--) {
            int32_t base = bases[column];
            EACH_PART {
                Part insertion = PART(from_insertion[column]);
                Part closed_gap = diagonal[part] * PART(row->gap_to_match);
                Part match = diagonal[part] * PART(row->match_to_match) + insertion * PART(row->open_insertion) +
                             deletion[part] * PART(row->open_deletion);
                deletion[part] = closed_gap + deletion[part] * PART(row->extend_deletion);
                diagonal[part] = PART(from_match[column]);
                PART(from_insertion[column]) = closed_gap + insertion * PART(row->extend_insertion);
                PART(from_match[column]) =
                    match * emission(INT_PART(row->base) & base, PART(row->match), PART(row->mismatch));
            }
        }
    }
}

/* The forward algorithm, in a band of columns from `low` up to `high` that follows the alignments. Each cell holds
   the probability that is about to enter the next row there. */
static TARGET bool sum_alignments(const Row *restrict rows, int row_count, const Block *block, float cutoff_value,
                                  Floats *sums, Floats *spare) {
    const int width = block->width;
    const Ints *restrict columns = block->columns;
    Floats *restrict into_match = spare;
    Floats *restrict into_insertion = spare + width;
    const Part cutoff = IN_ALL_LANES(cutoff_value);
    bool ran_past_end = false;

    int low = 0;
    int high = block->start_count < width ? block->start_count : width;
    for (int column = low; column < high; column++) {
        EACH_PART {
            PART(into_match[column]) = IN_ALL_LANES(CERTAIN);
            PART(into_insertion[column]) = IN_ALL_LANES(0.0f);
        }
    }

    for (int row_number = 0; row_number < row_count && low < high; row_number++) {
        const Row row = rows[row_number];
        const Part if_same = IN_ALL_LANES(row.match);
        const Part if_different = IN_ALL_LANES(row.mismatch);
        Part diagonal[PARTS] = {0};
        Part deletion[PARTS] = {0};
        for (int column = low; column < high; column++) {
            EACH_PART {
                Part match =
                    PART(into_match[column]) * emission(INT_PART(columns[column]) & row.base, if_same, if_different);
                Part insertion = PART(into_insertion[column]);
                PART(into_match[column]) = diagonal[part];
                PART(into_insertion[column]) = match * row.open_insertion + insertion * row.extend_insertion;
                diagonal[part] = match * row.match_to_match + (insertion + deletion[part]) * row.gap_to_match + TRICKLE;
                deletion[part] = match * row.open_deletion + deletion[part] * row.extend_deletion;
            }
        }

        /* The band moves to the right with the diagonal, and further while a deletion matters. */
        while (sum_exceeds(diagonal, deletion, cutoff)) {
            if (high == width) {
                ran_past_end = true;
                break;
            }
            EACH_PART {
                PART(into_match[high]) = diagonal[part];
                PART(into_insertion[high]) = IN_ALL_LANES(0.0f);
                diagonal[part] = deletion[part] * row.gap_to_match;
                deletion[part] = deletion[part] * row.extend_deletion;
            }
            high++;
        }
        while (low < high && !column_matters(&into_match[low], &into_insertion[low], cutoff)) low++;
        while (low < high && !column_matters(&into_match[high - 1], &into_insertion[high - 1], cutoff)) high--;
    }

    /* The last row sends all its probability into an insertion. What lies past a lane's end does not count. */
    *sums = (Floats){0};
    for (int column = low; column < high; column++) {
        EACH_PART PART(*sums) += (Part)((IntPart)PART(into_insertion[column]) & (INT_PART(block->widths) > column));
    }
    return ran_past_end;
}
