/* Groups: ordered sets of ranks, each with a match space of its own. <onward.h> gives the rules
 * for all calls. */
#ifndef ONWARD_GROUP_H
#define ONWARD_GROUP_H

#include <onward/message.h>

/* Any thread may ask these. They cannot fail. */
ONWARD_API int onward_group_rank(const onward_group *group);
ONWARD_API int onward_group_size(const onward_group *group);
ONWARD_API uint64_t onward_group_id(const onward_group *group);
ONWARD_API onward_context *onward_group_context(const onward_group *group);

#endif
