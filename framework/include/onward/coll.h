/* Collective operations. <onward.h> gives the rules for all calls. */
#ifndef ONWARD_COLL_H
#define ONWARD_COLL_H

#include <onward/group.h>

/* Blocks until every rank of the group has called it. ONWARD_ERR_PEER_LOST, _MEMORY. */
ONWARD_API int onward_barrier(onward_group *group);

#endif
