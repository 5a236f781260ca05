/* Checking and releasing a collective's description. */
#ifndef OW_COLL_SHAPE_H
#define OW_COLL_SHAPE_H

#include "group/group.h"

#include <onward/coll.h>

enum { OW_KIND_FLAGS = ONWARD_ACROSS | ONWARD_UNLOCKED };

/* ONWARD_ERR_TRUNCATED leaves a description from which a plan can still be written. */
int ow_collective_check(const struct ow_group *group, const struct onward_collective *collective);

int ow_check_buffer_pair(const struct onward_reduction *reduction, const struct onward_buffer *left,
                         const struct onward_buffer *right);

/* Whether a block may be shorter than the buffer that receives it. */
bool ow_takes_short_blocks(enum onward_collective_kind kind);

/* How many buffers `ins` and `outs` have, if they are there. */
struct ow_list_lengths {
    int ins, outs;
};

struct ow_list_lengths ow_list_lengths(const struct ow_group *group,
                                       enum onward_collective_kind kind);

static inline void ow_buffer_release(const struct onward_buffer *buffer)
{
    if (buffer->layout && buffer->layout->release)
        buffer->layout->release(buffer);
}

static inline void ow_reduction_release(const struct onward_reduction *reduction)
{
    if (reduction && reduction->release)
        reduction->release(reduction->state);
}

void ow_lists_release(const struct ow_group *group, enum onward_collective_kind kind,
                      const struct onward_collective *collective);

/* `kind` is the description's, with its flags. */
static inline void ow_collective_release(const struct ow_group *group,
                                         enum onward_collective_kind kind,
                                         const struct onward_collective *collective)
{
    ow_buffer_release(&collective->in);
    ow_buffer_release(&collective->out);
    if (collective->ins || collective->outs)
        ow_lists_release(group, kind, collective);
    ow_reduction_release(collective->reduction);
}

bool ow_has_root(enum onward_collective_kind kind);

#endif
