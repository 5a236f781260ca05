#ifndef TEST_SOAK_H
#define TEST_SOAK_H

#include "support/support.h"

/* Joins the job and leaves it. Rank 0 prints the traffic, the most that any rank then held, and the
 * most that any grew after the first quarter of the time. */
void soak_rank(int64_t time, int threads, uint64_t seed);

#endif
