/* What the two halves of a hang's report share. */
#ifndef OW_HANG_REPORT_H
#define OW_HANG_REPORT_H

#include "hang/hang.h"

/* report.c */

struct ow_text {
    char bytes[1024];
};

/* What does not fit is cut off. */
void ow_append(struct ow_text *text, const char *format, ...) ONWARD_PRINTF(2, 3);

enum { OW_RUNS_MAX = 8 };

/* As much of a set of ranks as a line has room for. It starts as all zero. */
struct ow_ranks {
    int count, highest, run_count;
    struct ow_rank_run {
        int first, last;
    } runs[OW_RUNS_MAX];
};

/* No rank may be lower than the one before. */
void ow_ranks_add(struct ow_ranks *ranks, int rank);
/* "ranks 0-3, 8 and 90 more" */
void ow_append_ranks(struct ow_text *text, const struct ow_ranks *ranks);

const char *ow_call_of(const struct ow_account *account);
const char *ow_collective_of(const struct ow_account *account, const struct ow_item *item);

/* cause.c */

struct ow_cause {
    struct ow_text words;
    int named[2], named_count; /* the ranks to look at first */
};

void ow_find_cause(const struct ow_account *const *accounts, int size, struct ow_cause *cause);

#endif
