/* Finding deadlocks. Each context of a job has a detector: waves.c has the protocol, local.c says
 * whether this rank is blocked, account.c what for, and report.c tells the user. Functions here
 * need the context locked, unless they say otherwise. */
#ifndef OW_HANG_H
#define OW_HANG_H

#include "peer/peer.h"
#include "util/code.h"

#include <onward/hang.h>

enum { OW_HANG_ABORT, OW_HANG_WAIT, OW_HANG_IGNORE };

struct ow_hang_params {
    int action;
    int64_t delay;
};

extern struct ow_hang_params ow_hang_params;
extern const struct onward_framework_spec ow_hang_framework;

/* waves.c */

/* Unlocked, before the routes are open. The peers own it. `end` ends the job, with these words. */
int ow_detector_create(struct ow_peers *peers, void (*end)(const char *words));

/* local.c */

/* The process has been joined a second time, so what a front allows is no longer all. Unlocked. */
void ow_front_is_not_alone(void);
const struct onward_front *ow_front(void);

/* Two snapshots are equal only if the rank has done nothing in between that another could notice,
 * or if both have a doubt. */
struct ow_snapshot {
    uint64_t activity, spent, steps, threads;
    const char *doubt; /* NULL if only another rank could make this one go on */
};

/* A part of the snapshot that takes no time to read. */
uint64_t ow_rank_activity(const struct ow_peers *peers);
/* Returns whether the rank is blocked, and only then takes a snapshot. */
bool ow_rank_is_blocked(struct ow_peers *peers, struct ow_snapshot *snapshot);

/* account.c */

enum ow_item_kind {
    /* What a rank waits for. */
    OW_ITEM_RECEIVE, /* or a probe */
    OW_ITEM_SEND,
    OW_ITEM_STARVED_SEND,
    OW_ITEM_COLLECTIVE,
    OW_ITEM_WINDOW,
    OW_ITEM_LOCK,
    /* What it has. */
    OW_ITEM_HELD_LOCK,
    OW_ITEM_MESSAGE,
    OW_ITEM_COLLECTIVE_MESSAGE,
    OW_ITEM_KINDS
};

/* Why a message that is here does not match a receive. */
enum ow_miss { OW_MISS_NONE, OW_MISS_TAG, OW_MISS_SOURCE, OW_MISS_GROUP, OW_MISSES };

struct ow_item {
    uint8_t kind, miss;
    uint8_t collective; /* an enum onward_collective_kind; ONWARD_COLLECTIVE_KINDS if unknown */
    uint8_t blocking;   /* the collective is the rank's call itself */
    int32_t rank;       /* the other one, in the job; or ONWARD_ANY_SOURCE */
    int32_t group_rank; /* the same, as the program named it */
    int32_t root;       /* of a collective, or -1 */
    int32_t tag;        /* or the collective's number in its group, or -1 */
    uint64_t group;     /* of a lock, its owner's name for the window */
    uint64_t length;
    char group_name[64];
};

enum { OW_ITEMS_OF_A_SORT = 3 };

/* A blocked rank's account of itself. It travels as one fragment, without its unused items. */
struct ow_account {
    int32_t rank, pid;
    uint32_t unlisted; /* further operations that it waits for */
    uint16_t count;
    uint16_t finalizing;
    char host[64], doubt[64];
    struct ow_call_site site;
    struct ow_item items[2 * OW_ITEMS_OF_A_SORT];
};

static inline bool ow_is_awaited(const struct ow_item *item)
{
    return item->kind < OW_ITEM_HELD_LOCK;
}

static inline bool ow_is_of_collective(const struct ow_item *item)
{
    return item->kind == OW_ITEM_COLLECTIVE || item->kind == OW_ITEM_COLLECTIVE_MESSAGE;
}

static inline size_t ow_account_size(const struct ow_account *account)
{
    return offsetof(struct ow_account, items) + account->count * sizeof *account->items;
}

/* Once ow_find_call_sites() has succeeded. */
void ow_account_write(struct ow_peers *peers, const char *doubt, struct ow_account *account);
/* Whether a fragment is an account. Its texts are then fit to print. */
bool ow_account_read(int job_size, const void *payload, size_t length, struct ow_account *account);

/* report.c */

/* Logs what the accounts, which are by rank, come to. Returns whether it is a deadlock for certain.
 */
bool ow_report_hang(const struct ow_account *const *accounts, int size, bool for_debugger);

#endif
