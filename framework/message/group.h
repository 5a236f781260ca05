/* What the message layer knows of a group: its match space, and where its ranks are. The coll
 * layer makes and frees groups. */
#ifndef OW_MESSAGE_GROUP_H
#define OW_MESSAGE_GROUP_H

#include <onward/message.h>
#include <stdatomic.h>

/* Ids are not 0 and fit in this many bits. 1 is each context's world. */
enum { OW_GROUP_ID_BITS = 54, OW_WORLD_ID = 1, OW_FIRST_FREE_ID = 2 };

/* No reserved tag comes this close to the wildcards. */
enum {
    OW_FAREWELL_TAG = ONWARD_ANY_TAG - 1,
    OW_FINALIZE_TAG = ONWARD_ANY_TAG - 2,
    OW_TRACE_TAG = ONWARD_ANY_TAG - 3,
};

struct ow_messenger;

struct onward_group {
    onward_context *context;
    struct ow_messenger *messenger;
    uint64_t id;      /* the same on every rank, and never used again */
    int rank;         /* what receivers see as the source */
    int peer_count;   /* the ranks that sends and receives may name */
    const int *peers; /* their ranks in the job; NULL if the same */
    atomic_uint reserved_tags;
};

/* Comes before a group's memory is freed, with the context locked. */
void ow_forget_group(const onward_group *group);

#endif
