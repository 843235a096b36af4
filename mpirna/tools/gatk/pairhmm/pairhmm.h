/* A PairHMM that computes only the cells that can change what HaplotypeCaller does. docs/algorithm.md has the method. */
#ifndef MPIRNA_PAIRHMM_H
#define MPIRNA_PAIRHMM_H

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    int32_t length;
    const uint8_t *bases;
} Haplotype;

/* Each array has `length` bytes. Qualities and penalties are on the Phred scale. */
typedef struct {
    int32_t length;
    const uint8_t *bases;
    const uint8_t *qualities;
    const uint8_t *insertion_penalties;
    const uint8_t *deletion_penalties;
    const uint8_t *extension_penalties;
} Read;

/* The inner loops, compiled for one kind of CPU. Every form gives the same bits. */
typedef struct Form Form;

/* Returns one of the forms that this CPU can run, or NULL after the last. Rank 0 is the fastest. */
const Form *pairhmm_form(int rank);

const char *pairhmm_form_name(const Form *form);

/* Writes the log10 likelihood of each read on each haplotype to likelihoods[read * haplotype_count + haplotype].
   A value that GATK would raise to its cap may come out too low, as may all values of a read that GATK would drop.
   Returns false if memory ran out. */
bool pairhmm_score(const Form *form, const Read *reads, int read_count, const Haplotype *haplotypes,
                   int haplotype_count, double *likelihoods);

#endif
