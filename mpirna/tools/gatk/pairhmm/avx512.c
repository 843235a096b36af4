/* The form for CPUs with AVX-512. */
#ifdef __x86_64__
#include <immintrin.h>

#define PART_LANES 16
#define TARGET __attribute__((target("avx512f")))
#define ANY_ABOVE(values, cutoff) (_mm512_cmp_ps_mask(values, cutoff, _CMP_GT_OQ) != 0)
#include "passes.h"

const Form AVX512_FORM = {"AVX-512", bound_starts, sum_alignments};
#endif
