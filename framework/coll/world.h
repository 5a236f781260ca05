/* What the runtime asks of the coll layer. */
#ifndef OW_COLL_WORLD_H
#define OW_COLL_WORLD_H

#include "boot/hosts.h"
#include "group/group.h"

#include <onward/coll_plan.h>

/* Opens the coll framework for a context, and makes its group of all the job's ranks. The context
 * owns both, and every group made from that one. Unlocked. */
int ow_world_create(onward_context *context, struct ow_messenger *messenger,
                    const struct ow_hosts *hosts, onward_group **world);

#endif
