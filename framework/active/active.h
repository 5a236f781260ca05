/* Active messages: a protocol on the peer layer that runs a handler for each message. Everything
 * here needs the context locked, unless it says otherwise. */
#ifndef OW_ACTIVE_H
#define OW_ACTIVE_H

#include "peer/transfer.h"

#include <onward/active.h>

/* A message to this id runs nothing, and completes once those before it have run. */
enum { OW_FLUSH_ID = ONWARD_HANDLERS };

struct ow_handler {
    struct onward_active_spec spec;
    onward_handler *simple; /* in place of spec.handler */
};

/* What there is for each rank; all zero at first. */
struct ow_mailbox {
    struct onward_list arrivals; /* that could not run at once, in order */
    bool unflushed;              /* this rank has sent it something since the last flush */
    bool failure_untold;         /* the observer hears of it once `arrivals` is empty */
};

struct ow_active {
    struct ow_peers *peers;
    struct ow_mailbox *mailboxes;
    struct onward_list orphans; /* arrivals that have no handler */
    struct ow_task adopt;
    char *aligned; /* for data that a transport holds at an odd address */
    void (*observer)(int rank, const char *why, void *argument);
    void *observer_argument;
    bool unflushed; /* any mailbox is */
    size_t flushes; /* under way */
    struct ow_handler handlers[ONWARD_HANDLERS + 1];
};

/* receive.c */
/* Unlocked. The peers own it. */
int ow_active_create(struct ow_peers *peers, struct ow_active **made);
/* Fails for a context outside the job, or a handler id out of range. Unlocked. */
int ow_active_of(onward_context *context, unsigned id, struct ow_active **active);

/* send.c */
/* Raises `flushes`, which is 0 again once every message sent so far has run, or been found to have
 * no handler. */
void ow_active_flush(struct ow_active *active);

/* On the wire, the data follows the header at this distance. */
static inline size_t ow_padded(size_t header_length)
{
    return (header_length + ONWARD_ACTIVE_ALIGNMENT - 1) & ~(size_t)(ONWARD_ACTIVE_ALIGNMENT - 1);
}

#endif
