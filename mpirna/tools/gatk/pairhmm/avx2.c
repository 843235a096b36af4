/* The form for CPUs with AVX2. */
#ifdef __x86_64__
#include <immintrin.h>

#define PART_LANES 8
#define TARGET __attribute__((target("avx2")))
#define ANY_ABOVE(values, cutoff) (_mm256_movemask_ps(_mm256_cmp_ps(values, cutoff, _CMP_GT_OQ)) != 0)
#include "passes.h"

const Form AVX2_FORM = {"AVX2", bound_starts, sum_alignments};
#endif
