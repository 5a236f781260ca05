/* What travels. Nothing here has state, and nothing that arrives is trusted. */
#ifndef MX_WIRE_H
#define MX_WIRE_H

#include "nic.h"

#include <onward/btl.h>
#include <string.h>

enum { WIRE_VERSION = 2 };

/* The 47 bits of a tag:
 *
 *     a cell                 0 | job, 20 bits | kind, 2 | sender's rank, 24
 *     a piece of bulk data   1 | a number that the receiver chose, 46                */
enum { WIRE_KIND_SHIFT = 24, WIRE_RANKS = 1 << WIRE_KIND_SHIFT };
#define WIRE_BULK NIC_TAG_EXACT /* only pieces are received by their exact tags */
#define WIRE_JOB (WIRE_BULK - (UINT64_C(4) << WIRE_KIND_SHIFT))

enum wire_kind { WIRE_FRAGMENT, WIRE_PROBE, WIRE_ANSWER, WIRE_KINDS };

/* A cell is this and a payload. */
struct wire_head {
    uint64_t token;        /* part of the job's secret */
    uint32_t sequence;     /* counts the cells of this sender to this receiver */
    uint32_t acknowledged; /* how many the sender has taken from the receiver */
    struct onward_header header;
};

struct wire_job {
    uint64_t token, tag;
    int size;
};

static inline uint64_t wire_cell_tag(const struct wire_job *job, enum wire_kind kind, int rank)
{
    return job->tag | (uint64_t)kind << WIRE_KIND_SHIFT | (uint64_t)rank;
}

static inline uint64_t wire_piece_tag(uint64_t number)
{
    return WIRE_BULK | (number & (WIRE_BULK - 1));
}

static inline enum wire_kind wire_kind(uint64_t tag)
{
    return (enum wire_kind)(tag >> WIRE_KIND_SHIFT & 3);
}

/* The rank that a cell's tag names, or -1 if it is not of this job. */
static inline int wire_rank(const struct wire_job *job, uint64_t tag)
{
    int rank = (int)(tag % WIRE_RANKS);
    return (tag & WIRE_JOB) == job->tag && rank < job->size ? rank : -1;
}

/* The sender of a cell, or -1 if it is not of this job. */
static inline int wire_sender(const struct wire_job *job, uint64_t tag, const void *cell,
                              size_t length)
{
    if (length < sizeof(struct wire_head) || memcmp(cell, &job->token, sizeof job->token) != 0)
        return -1;
    return wire_rank(job, tag);
}

#endif
