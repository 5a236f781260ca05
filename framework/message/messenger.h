/* Tagged messages: a protocol on the peer layer that matches sends with receives, in MPI's order.
 * Everything here needs the context locked, unless it says otherwise. */
#ifndef OW_MESSENGER_H
#define OW_MESSENGER_H

#include "message/group.h"
#include "message/posted.h"
#include "message/unexpected.h"
#include "peer/trace.h"

struct ow_receive {
    struct ow_posted posted;
    struct ow_messenger *messenger;
    /* For ONWARD_ANY_SOURCE: the ranks of the job that it may come from, or NULL for the first
     * `source_count` of them. They are its group's, or a copy once that is freed. */
    const int *sources;
    int source_count;
    int rank;                    /* the source's in the job, or ONWARD_ANY_SOURCE */
    struct ow_transfer transfer; /* its result has the source and tag from the start */
};

/* A message that a probe has taken out of matching. */
struct onward_message {
    struct onward_list node;
    struct ow_messenger *messenger;
    uint32_t position;
};

/* A probe in progress. */
struct ow_probe {
    struct onward_list node;
    const onward_group *group;
    struct ow_key key;
    uint32_t found;
};

/* The ranks of a freed group, for receives that outlast it. */
struct ow_sources {
    struct onward_list node;
    int ranks[];
};

struct ow_messenger {
    struct ow_peer *peer_of; /* peers->of */
    struct ow_peers *peers;
    struct ow_pool receive_pool;
    struct ow_unexpected unexpected;
    struct ow_posted_queue posted;
    struct onward_list probes, probed, copied_sources;
    /* The rank that probes have looked for in vain since the last census; OW_NOBODY, or
     * ONWARD_ANY_SOURCE for several. */
    int sought;
    /* If it is traced: the number of each unexpected message, by position. */
    uint64_t *numbers;
    size_t number_capacity;
};

enum { OW_NOBODY = -2 };

extern const struct ow_request_kind ow_send_request, ow_receive_request;

/* messenger.c */
/* Unlocked. The peers own it. */
int ow_messenger_create(struct ow_peers *peers, struct ow_messenger **made);
/* A failed rank of the job that leaves such a receive nothing to wait for, or OW_NOBODY. */
int ow_fatal_failure(const struct ow_peers *peers, int rank, const int *sources, int source_count);
void ow_fail_receive(struct ow_receive *receive, int failed_rank);

/* arrive.c */
ow_fragment_fn ow_on_eager, ow_on_rts;
bool ow_on_pushed(void *messenger, uintptr_t position, const void *data, size_t length);
bool ow_on_withdraw(void *messenger, uintptr_t position);
/* Gives a receive the message that it matched, which is taken. */
void ow_consume(struct ow_receive *receive, uint32_t position);
/* Frees a taken envelope, with any data and the credit for it. */
void ow_free_envelope(struct ow_messenger *messenger, uint32_t position);

/* send.c */
int ow_refuse_rank(const onward_group *group, int rank);

/* report.c */
/* Visits the posted receives, and the transfers in the peers' lists. */
void ow_each_pending(struct ow_messenger *messenger, ow_request_visitor *visit, void *argument);
void ow_report_messages(void *state); /* a struct ow_messenger */
void ow_describe_message(const onward_request *request, const char *prefix);
void ow_explain_message(const onward_request *request);

static inline struct ow_receive *ow_receive_of(struct ow_posted *posted)
{
    return (struct ow_receive *)posted;
}

static inline int ow_job_rank(const onward_group *group, int rank)
{
    return OW_UNLIKELY(group->peers) && rank >= 0 ? group->peers[rank] : rank;
}

/* Tells a receive whose message it has. `position` is the message's in the unexpected queue, or 0
 * for the one that is arriving. */
OW_INLINE void ow_note_match(struct ow_receive *receive, struct ow_key key, struct ow_peer *peer,
                             size_t length, uint32_t position)
{
    receive->transfer.request.result.source = ow_key_source(key);
    receive->transfer.request.result.tag = ow_key_tag(key);
    receive->transfer.peer = peer;
    if (OW_UNLIKELY(receive->transfer.request.flags & OW_TRACED))
        ow_trace_receive(&receive->transfer,
                         position ? receive->messenger->numbers[position] : peer->messages_in,
                         length);
}

OW_INLINE int ow_check_source(const onward_group *group, int rank, int tag)
{
    if (OW_UNLIKELY(rank < ONWARD_ANY_SOURCE || rank >= group->peer_count))
        return ow_refuse_rank(group, rank);
    if (OW_UNLIKELY(tag == -1))
        return onward_fail(ONWARD_ERR_ARGUMENT,
                           "a receive cannot have tag -1: tags are 0 or more, or ONWARD_ANY_TAG");
    return ONWARD_OK;
}

#endif
