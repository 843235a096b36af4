/* Linked around mpirna's PairHMM, it also writes down what GATK passes, into a file for each process in RECORD_IN.

   A region is its numbers of haplotypes and of reads, then its haplotypes, then its reads. A haplotype is its length
   and its bases. A read is its length and its five arrays. Each number has four bytes. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "pairhmm.h"

bool __real_pairhmm_score(const Form *, const Read *, int, const Haplotype *, int, double *);

bool __wrap_pairhmm_score(const Form *form, const Read *reads, int read_count, const Haplotype *haplotypes,
                          int haplotype_count, double *likelihoods) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%d.regions", getenv("RECORD_IN"), getpid());
    FILE *file = fopen(path, "a");
    if (!file) return false;

    fwrite(&haplotype_count, 4, 1, file);
    fwrite(&read_count, 4, 1, file);
    for (const Haplotype *haplotype = haplotypes; haplotype < haplotypes + haplotype_count; haplotype++) {
        fwrite(&haplotype->length, 4, 1, file);
        fwrite(haplotype->bases, 1, haplotype->length, file);
    }
    for (const Read *read = reads; read < reads + read_count; read++) {
        fwrite(&read->length, 4, 1, file);
        fwrite(read->bases, 1, read->length, file);
        fwrite(read->qualities, 1, read->length, file);
        fwrite(read->insertion_penalties, 1, read->length, file);
        fwrite(read->deletion_penalties, 1, read->length, file);
        fwrite(read->extension_penalties, 1, read->length, file);
    }
    return fclose(file) == 0 && __real_pairhmm_score(form, reads, read_count, haplotypes, haplotype_count, likelihoods);
}
