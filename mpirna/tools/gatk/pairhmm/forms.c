/* Chooses among the forms at run time, since the nodes of a cluster differ. */
#include <stddef.h>

#include "form.h"

const Form *pairhmm_form(int rank) {
    const Form *forms[3];
    int count = 0;
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512f")) forms[count++] = &AVX512_FORM;
    if (__builtin_cpu_supports("avx2")) forms[count++] = &AVX2_FORM;
#endif
    forms[count++] = &PORTABLE_FORM;
    return rank >= 0 && rank < count ? forms[rank] : NULL;
}

const char *pairhmm_form_name(const Form *form) { return form->name; }
