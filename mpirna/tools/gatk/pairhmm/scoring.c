/* Scores the reads of one region on its haplotypes.

   1. Haplotypes of one length make a family. Its envelope has, in each column, every base that a member has there.
   2. The first bases of a read are scored on each envelope, from every column. No member can score higher, so this
      rules out nearly all starts.
   3. Each haplotype is cut to the window that the remaining starts can reach. Equal windows are scored once.
   4. The windows are scored in a band that follows the alignments.

   Steps 2 and 4 leave out what lies under a cutoff, which is set from a guess at the read's best likelihood. If the
   guess proves too high, or a window too short, steps 3 and 4 are repeated. */
#include <stdlib.h>
#include <string.h>

#include "model.h"

/* GATK raises a likelihood to 10^-4.5 of the read's best. The cutoff lies so much lower that hundreds of dropped cells
   together stay under 0.001 in log10, even of a likelihood at that cap. */
static const double CUTOFF_SHARE = 1e-10;
/* GATK drops a read whose best likelihood is lower. */
static const double MIN_USED_LIKELIHOOD = 1e-8;
/* Given in place of anything lower, since GATK needs a finite logarithm. */
static const double MIN_PROBABILITY = 1e-30;

enum {
    PREFIX_LENGTH = 24, /* So many bases rule out a wrong start, unless they are poor or a repeat. */
    WINDOW_SLACK = 6,   /* Columns at a window's end that leave room for deletions. */
    MAX_ALLOCATIONS = 16,
};
static const uint32_t HASH_FACTOR = 0x9E3779B1u;

typedef struct {
    int length;
    double log10_length;
    uint8_t *envelope;
    Floats *start_bounds; /* By column, with a read in each lane. */
    int first_start;      /* For the read at hand, or -1 if no start matters. */
} Family;

typedef struct {
    const Family *family;
    uint8_t *bases;
    uint32_t *prefix_hashes;
    int window; /* For the read at hand, or -1 if it has none. */
} Member;

typedef struct {
    const uint8_t *bases;
    int width;
    uint32_t hash;
    double probability;
    double log10_probability;
} Window;

typedef struct {
    const Form *form;
    ErrorRates rates;

    Member *members;
    int member_count;
    Family *families;
    int family_count;
    int min_length;
    int max_length;
    uint32_t *hash_powers;

    /* The rest is working memory, which each read reuses. */
    Row *rows;
    Window *windows;
    int window_count;
    int *window_slots; /* A hash table of the windows' numbers. */
    int slot_bits;
    Ints *columns;
    Floats *spare;

    void *allocations[MAX_ALLOCATIONS];
    int allocation_count;
    bool lacks_memory;
} Region;

static int smaller(int a, int b) { return a < b ? a : b; }
static int larger(int a, int b) { return a > b ? a : b; }

static void *allocate(Region *region, size_t count, size_t size) {
    void *memory = NULL;
    region->lacks_memory |= posix_memalign(&memory, _Alignof(Floats), count ? count * size : 1) != 0;
    region->allocations[region->allocation_count++] = memory;
    return memory;
}

static Family *family_of_length(Region *region, int length) {
    for (int number = 0; number < region->family_count; number++) {
        if (region->families[number].length == length) return &region->families[number];
    }
    Family *family = &region->families[region->family_count++];
    *family = (Family){.length = length, .log10_length = logarithm10(larger(length, 1))};
    return family;
}

/* Returns false if memory ran out. */
static bool add_haplotypes(Region *region, const Haplotype *haplotypes, int count) {
    region->members = allocate(region, count, sizeof(Member));
    region->families = allocate(region, count, sizeof(Family));
    if (region->lacks_memory) return false;

    size_t member_columns = 0;
    region->member_count = count;
    region->min_length = haplotypes[0].length;
    for (int number = 0; number < count; number++) {
        int length = haplotypes[number].length;
        region->members[number].family = family_of_length(region, length);
        region->min_length = smaller(region->min_length, length);
        region->max_length = larger(region->max_length, length);
        member_columns += length;
    }
    size_t family_columns = 0;
    for (int number = 0; number < region->family_count; number++) family_columns += region->families[number].length;

    uint8_t *envelopes = allocate(region, family_columns, sizeof(uint8_t));
    Floats *start_bounds = allocate(region, family_columns, sizeof(Floats));
    uint8_t *bases = allocate(region, member_columns, sizeof(uint8_t));
    uint32_t *hashes = allocate(region, member_columns + count, sizeof(uint32_t));
    region->hash_powers = allocate(region, region->max_length + 1, sizeof(uint32_t));
    if (region->lacks_memory) return false;

    memset(envelopes, 0, family_columns);
    for (int number = 0; number < region->family_count; number++) {
        Family *family = &region->families[number];
        family->envelope = envelopes;
        family->start_bounds = start_bounds;
        envelopes += family->length;
        start_bounds += family->length;
    }
    for (int number = 0; number < count; number++) {
        Member *member = &region->members[number];
        int length = haplotypes[number].length;
        member->bases = bases;
        member->prefix_hashes = hashes;
        hashes[0] = 0;
        for (int column = 0; column < length; column++) {
            bases[column] = base_set(haplotypes[number].bases[column]);
            hashes[column + 1] = (hashes[column] + bases[column]) * HASH_FACTOR;
            member->family->envelope[column] |= bases[column];
        }
        bases += length;
        hashes += length + 1;
    }
    region->hash_powers[0] = 1;
    for (int power = 1; power <= region->max_length; power++) {
        region->hash_powers[power] = region->hash_powers[power - 1] * HASH_FACTOR;
    }
    return true;
}

/* Returns false if memory ran out. */
static bool add_working_memory(Region *region, const Read *reads, int read_count) {
    int longest_read = 0;
    for (int number = 0; number < read_count; number++) longest_read = larger(longest_read, reads[number].length);
    while ((size_t)1 << region->slot_bits < 4 * (size_t)region->member_count) region->slot_bits++;

    region->rows = allocate(region, longest_read, sizeof(Row));
    region->windows = allocate(region, region->member_count, sizeof(Window));
    region->window_slots = allocate(region, (size_t)1 << region->slot_bits, sizeof(int));
    region->columns = allocate(region, region->max_length, sizeof(Ints));
    region->spare = allocate(region, 2 * (size_t)region->max_length, sizeof(Floats));
    return !region->lacks_memory;
}

static void put_in_lane(RowOfReads *rows, int lane, Row row) {
    rows->base.lane[lane] = row.base;
    rows->match.lane[lane] = row.match;
    rows->mismatch.lane[lane] = row.mismatch;
    rows->open_deletion.lane[lane] = row.open_deletion;
    rows->extend_deletion.lane[lane] = row.extend_deletion;
    rows->match_to_match.lane[lane] = row.match_to_match;
    rows->gap_to_match.lane[lane] = row.gap_to_match;
    rows->open_insertion.lane[lane] = row.open_insertion;
    rows->extend_insertion.lane[lane] = row.extend_insertion;
}

/* Fills every family's start bounds, for at most LANES reads. */
static void bound_starts(Region *region, const Read *reads, int read_count) {
    RowOfReads rows[PREFIX_LENGTH] = {0};
    for (int lane = 0; lane < read_count; lane++) {
        int length = smaller(reads[lane].length, PREFIX_LENGTH);
        for (int index = 0; index < PREFIX_LENGTH; index++) {
            put_in_lane(&rows[index], lane, row_of(&region->rates, &reads[lane], index, length));
        }
    }
    for (int number = 0; number < region->family_count; number++) {
        Family *family = &region->families[number];
        region->form->bound_starts(rows, PREFIX_LENGTH, family->envelope, family->length, family->start_bounds,
                                   region->spare);
    }
}

/* The likelihood of the alignment without gaps from the family's likeliest start. */
static double guess_likelihood(const Family *family, const Row *rows, int row_count, int lane) {
    int best_start = 0;
    float best_bound = 0;
    for (int start = 0; start + larger(row_count, 1) <= family->length; start++) {
        if (family->start_bounds[start].lane[lane] > best_bound) {
            best_bound = family->start_bounds[start].lane[lane];
            best_start = start;
        }
    }
    if (best_bound == 0) return 0;

    double likelihood = 1.0 / family->length;
    for (int index = 0; index < row_count && likelihood > MIN_USED_LIKELIHOOD; index++) {
        bool is_match = rows[index].base & family->envelope[best_start + index];
        likelihood *= is_match ? rows[index].match : rows[index].mismatch;
    }
    return likelihood;
}

/* A likelihood is a probability over the haplotype's length, so the shortest haplotype needs the lowest cutoff. */
static float cutoff_for(const Region *region, double best_likelihood) {
    double used = best_likelihood > MIN_USED_LIKELIHOOD ? best_likelihood : MIN_USED_LIKELIHOOD;
    return (float)(used * larger(region->min_length, 1) * CUTOFF_SHARE * CERTAIN);
}

/* Sets each family's first start. Returns how many columns from there on hold all the starts that matter. */
static int find_starts(Region *region, int lane, float cutoff) {
    int start_count = 0;
    for (int number = 0; number < region->family_count; number++) {
        Family *family = &region->families[number];
        int first = 0;
        int end = family->length;
        while (first < end && family->start_bounds[first].lane[lane] <= cutoff) first++;
        while (first < end && family->start_bounds[end - 1].lane[lane] <= cutoff) end--;
        family->first_start = first < end ? first : -1;
        start_count = larger(start_count, end - first);
    }
    return start_count;
}

/* Returns the number of the window that equals this one, which is added if there is none yet. */
static int number_of_window(Region *region, Window window) {
    size_t last_slot = ((size_t)1 << region->slot_bits) - 1;
    size_t slot = window.hash >> (32 - region->slot_bits);
    for (; region->window_slots[slot] >= 0; slot = (slot + 1) & last_slot) {
        const Window *known = &region->windows[region->window_slots[slot]];
        if (known->hash == window.hash && known->width == window.width &&
            memcmp(known->bases, window.bases, window.width) == 0) {
            return region->window_slots[slot];
        }
    }
    region->windows[region->window_count] = window;
    region->window_slots[slot] = region->window_count;
    return region->window_count++;
}

static void cut_windows(Region *region, int max_width) {
    region->window_count = 0;
    memset(region->window_slots, -1, sizeof(int) << region->slot_bits);
    for (int number = 0; number < region->member_count; number++) {
        Member *member = &region->members[number];
        int first = member->family->first_start;
        if (first < 0) {
            member->window = -1;
            continue;
        }
        int width = smaller(max_width, member->family->length - first);
        const uint32_t *hashes = &member->prefix_hashes[first];
        uint32_t hash = hashes[width] - hashes[0] * region->hash_powers[width];
        Window window = {.bases = &member->bases[first], .width = width, .hash = hash};
        member->window = number_of_window(region, window);
    }
}

static Block block_of(Region *region, const Window *windows, int count, int start_count) {
    Block block = {.columns = region->columns, .start_count = start_count};
    for (int lane = 0; lane < count; lane++) {
        block.widths.lane[lane] = windows[lane].width;
        block.width = larger(block.width, windows[lane].width);
    }
    Ints *restrict columns = region->columns;
    memset(columns, 0, block.width * sizeof(Ints));
    for (int lane = 0; lane < count; lane++) {
        const uint8_t *bases = windows[lane].bases;
        int width = windows[lane].width;
#pragma GCC unroll 8
        for (int column = 0; column < width; column++) columns[column].lane[lane] = bases[column];
    }
    return block;
}

/* Gives each window its probability. Returns false if one that was cut to `max_width` proved too short. */
static bool score_windows(Region *region, const Read *read, int start_count, int max_width, float cutoff) {
    double scale = probability_of_starting(&region->rates, read) / (double)CERTAIN;
    for (int first = 0; first < region->window_count; first += LANES) {
        Window *windows = &region->windows[first];
        int count = smaller(LANES, region->window_count - first);
        Block block = block_of(region, windows, count, start_count);
        Floats sums;
        bool ran_past_end =
            region->form->sum_alignments(region->rows, read->length, &block, cutoff, &sums, region->spare);
        if (ran_past_end && block.width == max_width && max_width < region->max_length) return false;
        for (int lane = 0; lane < count; lane++) {
            double probability = sums.lane[lane] * scale;
            windows[lane].probability = probability > MIN_PROBABILITY ? probability : MIN_PROBABILITY;
            windows[lane].log10_probability = logarithm10(windows[lane].probability);
        }
    }
    return true;
}

/* Writes the read's log10 likelihoods, and returns the best likelihood. */
static double score_above(Region *region, const Read *read, int lane, float cutoff, double *likelihoods) {
    int start_count = find_starts(region, lane, cutoff);
    int max_width = start_count + read->length + WINDOW_SLACK;
    cut_windows(region, max_width);
    if (!score_windows(region, read, start_count, max_width, cutoff)) {
        cut_windows(region, region->max_length);
        score_windows(region, read, start_count, region->max_length, cutoff);
    }

    double best = 0;
    for (int number = 0; number < region->member_count; number++) {
        const Member *member = &region->members[number];
        if (member->window < 0) {
            likelihoods[number] = logarithm10(MIN_PROBABILITY) - member->family->log10_length;
            continue;
        }
        const Window *window = &region->windows[member->window];
        likelihoods[number] = window->log10_probability - member->family->log10_length;
        if (window->probability > best * member->family->length) best = window->probability / member->family->length;
    }
    return best;
}

static void score_read(Region *region, const Read *read, int lane, double *likelihoods) {
    for (int index = 0; index < read->length; index++) {
        region->rows[index] = row_of(&region->rates, read, index, read->length);
    }
    double guess = 0;
    for (int number = 0; number < region->family_count; number++) {
        double likelihood = guess_likelihood(&region->families[number], region->rows, read->length, lane);
        if (likelihood > guess) guess = likelihood;
    }

    /* The guess leaves out the cost of not opening gaps, so it is a little too high. */
    float cutoff = cutoff_for(region, guess / 2);
    double best = score_above(region, read, lane, cutoff, likelihoods);
    /* A lower cutoff can only raise the best likelihood, so a second try is the last. */
    if (cutoff_for(region, best) < cutoff) score_above(region, read, lane, cutoff_for(region, best), likelihoods);
}

bool pairhmm_score(const Form *form, const Read *reads, int read_count, const Haplotype *haplotypes,
                   int haplotype_count, double *likelihoods) {
    if (read_count == 0 || haplotype_count == 0) return true;

    Region region = {.form = form, .rates = error_rates()};
    bool has_memory =
        add_haplotypes(&region, haplotypes, haplotype_count) && add_working_memory(&region, reads, read_count);
    for (int number = 0; has_memory && number < read_count; number++) {
        int lane = number % LANES;
        if (lane == 0) bound_starts(&region, &reads[number], smaller(LANES, read_count - number));
        score_read(&region, &reads[number], lane, &likelihoods[(size_t)number * haplotype_count]);
    }
    for (int number = 0; number < region.allocation_count; number++) free(region.allocations[number]);
    return has_memory;
}
