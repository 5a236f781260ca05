/* Combining data at positions, which may be in the streams of buffers with layouts. */
#ifndef OW_COLL_POSITION_H
#define OW_COLL_POSITION_H

#include "util/util.h"

#include <onward/coll_plan.h>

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
