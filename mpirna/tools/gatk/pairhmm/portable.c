/* The form for any CPU. The compiler gives it SSE2 on x86-64, and NEON on ARM. */
#include <stdbool.h>
#include <stdint.h>

typedef int64_t Halves __attribute__((vector_size(16)));

static inline bool has_any_bit(Halves halves) { return (halves[0] | halves[1]) != 0; }

#define PART_LANES 4
#define TARGET
#define ANY_ABOVE(values, cutoff) has_any_bit((Halves)((values) > (cutoff)))
#include "passes.h"

const Form PORTABLE_FORM = {"portable", bound_starts, sum_alignments};
