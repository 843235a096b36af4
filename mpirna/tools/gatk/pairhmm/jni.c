/* The native methods that GATK expects of Intel's libgkl_pairhmm_omp.so and libgkl_utils.so.

   The JNI specification fixes each function's slot in its table, so this needs no JDK headers. */
#include <stdio.h>
#include <stdlib.h>

#include "pairhmm.h"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

typedef void *Object;
typedef void *Field;
typedef uint8_t Boolean;
typedef void (*const **Jni)(void);

#define JNI_FUNCTION(slot, Result, ...) ((Result(*)(Jni, __VA_ARGS__))(*jni)[slot])
#define FindClass JNI_FUNCTION(6, Object, const char *)
#define ThrowNew JNI_FUNCTION(14, int32_t, Object, const char *)
#define DeleteLocalRef JNI_FUNCTION(23, void, Object)
#define GetFieldID JNI_FUNCTION(94, Field, Object, const char *, const char *)
#define GetObjectField JNI_FUNCTION(95, Object, Object, Field)
#define GetArrayLength JNI_FUNCTION(171, int32_t, Object)
#define GetObjectArrayElement JNI_FUNCTION(173, Object, Object, int32_t)
#define GetByteArrayRegion JNI_FUNCTION(200, void, Object, int32_t, int32_t, uint8_t *)
#define SetDoubleArrayRegion JNI_FUNCTION(214, void, Object, int32_t, int32_t, const double *)

#define PAIRHMM_METHOD(name) Java_com_intel_gkl_pairhmm_IntelPairHmm_##name
#define UTILS_METHOD(name) Java_com_intel_gkl_IntelGKLUtils_##name

#define OUT_OF_MEMORY "java/lang/OutOfMemoryError"
#define BAD_ARGUMENT "java/lang/IllegalArgumentException"

enum { READ_FIELD_COUNT = 5 };
static const char *const READ_FIELD_NAMES[READ_FIELD_COUNT] = {
    "readBases", "readQuals", "insertionGOP", "deletionGOP", "overallGCP",
};
static Field read_fields[READ_FIELD_COUNT];
static Field haplotype_field;

static void throw_error(Jni jni, const char *class_name, const char *message) {
    Object error_class = FindClass(jni, class_name);
    if (error_class) ThrowNew(jni, error_class, message);
}

/* Copies byte arrays of one length, which are fields of holders[index], one after the other into new memory.
   Returns NULL after it has thrown an error. */
static uint8_t *copy_fields(Jni jni, Object holders, int index, const Field *fields, int field_count, int32_t *length) {
    Object holder = GetObjectArrayElement(jni, holders, index);
    uint8_t *copy = NULL;
    for (int number = 0; number < field_count; number++) {
        Object array = holder ? GetObjectField(jni, holder, fields[number]) : NULL;
        if (!array || (number > 0 && GetArrayLength(jni, array) != *length)) {
            free(copy);
            throw_error(jni, BAD_ARGUMENT, "A read or haplotype lacks an array, or its arrays differ in length.");
            return NULL;
        }
        if (number == 0) {
            *length = GetArrayLength(jni, array);
            copy = malloc((size_t)*length * field_count + 1);
        }
        if (!copy) {
            throw_error(jni, OUT_OF_MEMORY, "The PairHMM has no memory for its input.");
            return NULL;
        }
        GetByteArrayRegion(jni, array, 0, *length, copy + (size_t)*length * number);
        DeleteLocalRef(jni, array);
    }
    DeleteLocalRef(jni, holder);
    return copy;
}

static bool copy_reads(Jni jni, Object holders, Read *reads, int count) {
    for (int index = 0; index < count; index++) {
        Read *read = &reads[index];
        read->bases = copy_fields(jni, holders, index, read_fields, READ_FIELD_COUNT, &read->length);
        if (!read->bases) return false;
        read->qualities = read->bases + read->length;
        read->insertion_penalties = read->qualities + read->length;
        read->deletion_penalties = read->insertion_penalties + read->length;
        read->extension_penalties = read->deletion_penalties + read->length;
    }
    return true;
}

static bool copy_haplotypes(Jni jni, Object holders, Haplotype *haplotypes, int count) {
    for (int index = 0; index < count; index++) {
        Haplotype *haplotype = &haplotypes[index];
        haplotype->bases = copy_fields(jni, holders, index, &haplotype_field, 1, &haplotype->length);
        if (!haplotype->bases) return false;
    }
    return true;
}

void PAIRHMM_METHOD(initNative)(Jni jni, Object hmm_class, Object read_class, Object haplotype_class,
                                Boolean wants_double_precision, int32_t thread_count) {
    for (int number = 0; number < READ_FIELD_COUNT; number++) {
        read_fields[number] = GetFieldID(jni, read_class, READ_FIELD_NAMES[number], "[B");
        if (!read_fields[number]) return;
    }
    haplotype_field = GetFieldID(jni, haplotype_class, "haplotypeBases", "[B");
    if (!haplotype_field) return;
#ifdef __x86_64__
    /* Intel's library leaves the thread in this mode, and the rest of GATK's arithmetic should stay as it is. */
    _MM_SET_FLUSH_ZERO_MODE(_MM_FLUSH_ZERO_ON);
#endif
    /* mpirna looks for this line, to know which PairHMM really ran. */
    fprintf(stderr, "Using mpirna's PairHMM, in its %s form\n", pairhmm_form_name(pairhmm_form(0)));
}

void PAIRHMM_METHOD(computeLikelihoodsNative)(Jni jni, Object hmm, Object read_holders, Object haplotype_holders,
                                              Object results) {
    int read_count = GetArrayLength(jni, read_holders);
    int haplotype_count = GetArrayLength(jni, haplotype_holders);
    size_t result_count = (size_t)read_count * haplotype_count;
    if (result_count > (size_t)GetArrayLength(jni, results)) {
        throw_error(jni, BAD_ARGUMENT, "The array for the likelihoods is too short.");
        return;
    }

    Read *reads = calloc((size_t)read_count + 1, sizeof(Read));
    Haplotype *haplotypes = calloc((size_t)haplotype_count + 1, sizeof(Haplotype));
    double *likelihoods = malloc((result_count + 1) * sizeof(double));
    if (!reads || !haplotypes || !likelihoods) {
        throw_error(jni, OUT_OF_MEMORY, "The PairHMM has no memory for its input.");
    } else if (copy_reads(jni, read_holders, reads, read_count) &&
               copy_haplotypes(jni, haplotype_holders, haplotypes, haplotype_count)) {
        if (pairhmm_score(pairhmm_form(0), reads, read_count, haplotypes, haplotype_count, likelihoods)) {
            SetDoubleArrayRegion(jni, results, 0, (int32_t)result_count, likelihoods);
        } else {
            throw_error(jni, OUT_OF_MEMORY, "The PairHMM has no memory for its work.");
        }
    }

    for (int index = 0; reads && index < read_count; index++) free((void *)reads[index].bases);
    for (int index = 0; haplotypes && index < haplotype_count; index++) free((void *)haplotypes[index].bases);
    free(reads);
    free(haplotypes);
    free(likelihoods);
}

void PAIRHMM_METHOD(doneNative)(Jni jni, Object hmm) {}

/* GATK loads a native PairHMM only where it hears of AVX. The portable form needs none, so the answer is always yes. */
Boolean UTILS_METHOD(isAvxSupportedNative)(Jni jni, Object utils) { return true; }

/* These two choose among Intel's forms of Smith-Waterman, so they tell the truth. */
Boolean UTILS_METHOD(isAvx2SupportedNative)(Jni jni, Object utils) {
#ifdef __x86_64__
    return __builtin_cpu_supports("avx2") != 0;
#else
    return false;
#endif
}

Boolean UTILS_METHOD(isAvx512SupportedNative)(Jni jni, Object utils) {
#ifdef __x86_64__
    return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
           __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw");
#else
    return false;
#endif
}

int32_t UTILS_METHOD(getAvailableOmpThreadsNative)(Jni jni, Object utils) { return 1; }

/* GATK asks only so that it can log the answer. */
Boolean UTILS_METHOD(getFlushToZeroNative)(Jni jni, Object utils) { return true; }
