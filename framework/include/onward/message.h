/* Messages between the ranks of a group. <onward.h> gives the rules for all calls.
 *
 * Messages from one sender match in the order sent, each with the oldest receive that fits. A tag
 * is 0 to INT_MAX, or comes from onward_reserve_tag(). Starting an operation fails with
 * ONWARD_ERR_RANK, _ARGUMENT or _MEMORY; an operation ends with ONWARD_OK, ONWARD_ERR_PEER_LOST,
 * _CANCELLED, or _TRUNCATED when a receive's buffer holds only the start of the message.
 *
 * A send that is out of credit, or far ahead of its receiver, first runs passes; so callbacks may
 * run in it. A message to oneself is complete once both its send and its receive have been started
 * outside a callback. A receive from ONWARD_ANY_SOURCE fails when a rank of its group is lost; with
 * ONWARD_INIT_SURVIVE, when all the others are. */
#ifndef ONWARD_MESSAGE_H
#define ONWARD_MESSAGE_H

#include <onward/request.h>

typedef struct onward_group onward_group;
typedef struct onward_message onward_message;

enum { ONWARD_ANY_SOURCE = -1, ONWARD_ANY_TAG = -2 };

/* These block until the buffer is free or filled. A short send may return before its receive. */
ONWARD_API int onward_send(onward_group *group, const void *data, size_t length, int rank, int tag);
ONWARD_API int onward_recv(onward_group *group, void *data, size_t capacity, int rank, int tag,
                           struct onward_result *result);

/* These return at once, with a request that is the caller's. The group may be freed meanwhile. */
ONWARD_API int onward_isend(onward_group *group, const void *data, size_t length, int rank, int tag,
                            onward_request **request);
ONWARD_API int onward_irecv(onward_group *group, void *data, size_t capacity, int rank, int tag,
                            onward_request **request);

/* Data that is not contiguous is a stream of bytes that functions produce or consume in pieces.
 * A piece is unpacked once, may be packed again, and starts at a multiple of ONWARD_PIECE_ALIGNMENT
 * in the stream; in memory it may be unaligned. The functions run with the context locked, and make
 * no call on it. */
enum { ONWARD_PIECE_ALIGNMENT = 64 };

struct onward_buffer;
struct onward_layout {
    void (*pack)(const struct onward_buffer *from, size_t offset, void *piece, size_t length);
    void (*unpack)(const struct onward_buffer *to, size_t offset, const void *piece, size_t length);
    /* Optional: the operation that was given this buffer has ended, or failed to start. */
    void (*release)(const struct onward_buffer *buffer);
};

struct onward_buffer {
    void *data;
    size_t length;                      /* of the stream */
    const struct onward_layout *layout; /* NULL when `data` is the stream itself */
    void *state;                        /* for the layout's functions */
};

enum onward_send_flags { ONWARD_SYNCHRONOUS = 1 /* complete only once a receive has matched */ };

/* The general forms. The struct itself is copied. */
ONWARD_API int onward_isend_buffer(onward_group *group, const struct onward_buffer *buffer,
                                   int rank, int tag, unsigned flags, onward_request **request);
ONWARD_API int onward_irecv_buffer(onward_group *group, const struct onward_buffer *buffer,
                                   int rank, int tag, onward_request **request);

/* Blocks for at most `timeout` until a matching message is here, and describes it; 0 tests, also
 * in a callback. With `message`, it is taken out of matching and must be passed to
 * onward_irecv_message(). ONWARD_ERR_TIMEOUT, ONWARD_ERR_PEER_LOST. */
ONWARD_API int onward_probe(onward_group *group, int rank, int tag, int64_t timeout,
                            struct onward_result *result, onward_message **message);
ONWARD_API int onward_irecv_message(onward_message *message, const struct onward_buffer *buffer,
                                    onward_request **request);

/* For code that waits on a rank by other means than a receive, as through shared memory. Returns
 * ONWARD_ERR_PEER_LOST if that rank is lost; otherwise it counts as awaited, as by a probe that
 * found nothing. It runs no pass. ONWARD_ERR_RANK. */
ONWARD_API int onward_check_rank(onward_group *group, int rank);

/* A tag for one collective operation, which ONWARD_ANY_TAG never matches. Ranks that reserve in
 * the same order get the same tags. They repeat after 2^30 calls. */
ONWARD_API int onward_reserve_tag(onward_group *group);

/* Active messages run a handler on arrival. <onward/active.h> has their rules and general form. */
enum { ONWARD_HANDLERS = 256, ONWARD_ACTIVE_MAX = 1 << 20, ONWARD_ACTIVE_ALIGNMENT = 16 };

/* Runs as a callback; `data` is at a multiple of ONWARD_ACTIVE_ALIGNMENT, and valid until it
 * returns. An error goes to the pass's caller. */
typedef int onward_handler(int source, const void *data, size_t length, void *argument);

/* Sets handler `id` of a job's context; NULL unsets it. Messages that come while there is none are
 * kept for it. ONWARD_ERR_ARGUMENT, ONWARD_ERR_STATE. */
ONWARD_API int onward_handler_set(onward_context *context, unsigned id, onward_handler *handler,
                                  void *argument);

/* Sends at most ONWARD_ACTIVE_MAX bytes to handler `id` of a rank of the job. */
ONWARD_API int onward_isend_active(onward_context *context, const void *data, size_t length,
                                   int rank, unsigned id, onward_request **request);

#endif
