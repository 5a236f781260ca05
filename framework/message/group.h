/* What the message layer knows of a group: its match space, and where its ranks are. The coll
 * layer makes and frees groups. */
#ifndef OW_MESSAGE_GROUP_H
#define OW_MESSAGE_GROUP_H

#include <limits.h>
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

/* Reserved tags count up from INT_MIN, and coll/select.c has those up to OW_KIND_TAGS. The rest
 * stand in for a group's first few million of either, and add the kind of collective that the
 * program called. So ranks that call different ones take none of each other's data, and a report
 * can say which they called. */
enum { OW_RESERVED_TAGS = 1 << 30, OW_KIND_TAGS = -(1 << 28), OW_TAGS_OF_A_KIND = 1 << 22 };
enum { OW_TAG_KINDS = 31 }; /* and as many again, for nested collectives */

static inline int ow_tag_with_kind(int kind, bool nested, int number)
{
    return OW_KIND_TAGS + (nested * OW_TAG_KINDS + kind) * OW_TAGS_OF_A_KIND + number;
}

/* Each gives -1 if the tag does not tell. */
static inline int ow_tag_kind(int tag)
{
    return tag >= OW_KIND_TAGS && tag < ow_tag_with_kind(OW_TAG_KINDS, true, 0)
               ? (tag - OW_KIND_TAGS) / OW_TAGS_OF_A_KIND % OW_TAG_KINDS
               : -1;
}

/* Whether two tags would be the same, had their ranks called the same collective. */
static inline bool ow_differ_in_kind(int a, int b)
{
    return ow_tag_kind(a) >= 0 && ow_tag_kind(b) >= 0 && a != b &&
           a - b == (ow_tag_kind(a) - ow_tag_kind(b)) * OW_TAGS_OF_A_KIND;
}

/* Its place among those that the program called on the group. */
static inline int ow_tag_number(int tag)
{
    if (tag >= OW_KIND_TAGS && tag < ow_tag_with_kind(0, true, 0))
        return (tag - OW_KIND_TAGS) % OW_TAGS_OF_A_KIND;
    return tag < INT_MIN + OW_RESERVED_TAGS ? tag - INT_MIN : -1;
}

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
