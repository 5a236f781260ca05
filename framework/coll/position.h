/* Combining data at positions, which may be in the streams of buffers with layouts. */
#ifndef OW_COLL_POSITION_H
#define OW_COLL_POSITION_H

#include "util/util.h"

#include <onward/coll_plan.h>

/* If the `length` bytes at a position lie in one block of a chain, their position there, so that a
 * transport can move them without packing. Otherwise the same position. */
struct onward_position ow_chain_narrow(struct onward_position position, size_t length);

/* The same for a slice from onward_buffer_at(), and so on down to what holds the bytes. */
struct onward_position ow_position_narrow(struct onward_position position, size_t length);

/* Data with a layout is combined a batch at a time, in a workspace of this many bytes. */
size_t ow_workspace_size(const struct onward_reduction *reduction);

void ow_combine_streams(const struct onward_reduction *reduction, struct onward_position left,
                        struct onward_position right, struct onward_position to, size_t length,
                        char *workspace);

OW_INLINE void ow_position_combine(const struct onward_reduction *reduction,
                                   struct onward_position left, struct onward_position right,
                                   struct onward_position to, size_t length, char *workspace)
{
    if (OW_UNLIKELY(left.buffer || right.buffer || to.buffer))
        ow_combine_streams(reduction, left, right, to, length, workspace);
    else
        reduction->combine((const void *)left.at, (const void *)right.at, (void *)to.at,
                           length / reduction->element, reduction->state);
}

#endif
