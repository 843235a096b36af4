/* GATK's model of a read, as rows of probabilities. Nothing here calls the C library's mathematics, whose last digit
   can depend on the CPU. */
#ifndef MPIRNA_MODEL_H
#define MPIRNA_MODEL_H

#include <math.h>

#include "form.h"

enum { BASE_A = 1, BASE_C = 2, BASE_G = 4, BASE_T = 8 };
enum { QUALITY_COUNT = 128 };

typedef struct {
    float of_quality[QUALITY_COUNT];
} ErrorRates;

static inline ErrorRates error_rates(void) {
    const double one_phred_step = 0.7943282347242815;
    ErrorRates rates;
    double rate = 1;
    for (int quality = 0; quality < QUALITY_COUNT; quality++) {
        rates.of_quality[quality] = (float)rate;
        rate *= one_phred_step;
    }
    return rates;
}

static inline float error_rate(const ErrorRates *rates, uint8_t quality) {
    return rates->of_quality[quality % QUALITY_COUNT];
}

/* N matches every base. Any other letter counts as A, as it does in Intel's PairHMM. */
static inline uint8_t base_set(uint8_t letter) {
    static const uint8_t sets[256] = {
        ['C'] = BASE_C,
        ['G'] = BASE_G,
        ['T'] = BASE_T,
        ['N'] = BASE_A | BASE_C | BASE_G | BASE_T,
    };
    return sets[letter] ? sets[letter] : BASE_A;
}

/* The row of base `index`, in a read that is cut to `length` bases. From its last base on, a read stays in an
   insertion at no cost, so rows past the end change nothing. */
static inline Row row_of(const ErrorRates *rates, const Read *read, int index, int length) {
    Row row = {.open_insertion = 1, .extend_insertion = 1};
    if (index < length) {
        float error = error_rate(rates, read->qualities[index]);
        row.base = base_set(read->bases[index]);
        row.match = 1 - error;
        row.mismatch = error * (1.0f / 3);
    }
    int next = index + 1;
    if (next < length) {
        row.open_deletion = error_rate(rates, read->deletion_penalties[index]);
        row.extend_deletion = error_rate(rates, read->extension_penalties[index]);
        row.open_insertion = error_rate(rates, read->insertion_penalties[next]);
        row.extend_insertion = error_rate(rates, read->extension_penalties[next]);
        row.gap_to_match = 1 - row.extend_insertion;
        float open_gap = row.open_insertion + error_rate(rates, read->deletion_penalties[next]);
        row.match_to_match = open_gap < 1 ? 1 - open_gap : 0;
    }
    return row;
}

/* An alignment starts by closing a gap. */
static inline float probability_of_starting(const ErrorRates *rates, const Read *read) {
    return read->length ? 1 - error_rate(rates, read->extension_penalties[0]) : 0;
}

/* For a positive value, to within 1e-9. It sums the series of the inverse hyperbolic tangent. */
static inline double logarithm10(double value) {
    const double root_of_two = 1.4142135623730951;
    const double log10_of_two = 0.3010299956639812;
    const double log10_of_e = 0.4342944819032518;
    int exponent;
    double near_one = frexp(value, &exponent) * root_of_two;
    double ratio = (near_one - 1) / (near_one + 1);
    double square = ratio * ratio;
    double series = 1 + square * (1.0 / 3 + square * (1.0 / 5 + square * (1.0 / 7 + square * (1.0 / 9))));
    return (exponent - 0.5) * log10_of_two + 2 * ratio * series * log10_of_e;
}

#endif
