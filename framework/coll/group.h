/* What the runtime asks of the coll layer. */
#ifndef OW_COLL_GROUP_H
#define OW_COLL_GROUP_H

#include "message/group.h"

/* Makes the group of all the job's ranks on one context. */
int ow_world_create(onward_context *context, struct ow_messenger *messenger, int rank, int size,
                    onward_group **world);

/* Frees it, and any group made from it that the program has not freed. The context is gone. */
void ow_world_destroy(onward_group *world);

#endif
