/* Active messages, which run a handler on arrival. <onward.h> gives the rules for all calls.
 *
 * They go between the job's ranks, on a context of the job; on any other these calls fail with
 * ONWARD_ERR_STATE. Those from one rank run in the order sent, apart from any that wait for a
 * handler to be set. onward_finalize() runs the handlers of all that were sent before it.
 * <onward/message.h> has a simpler form, with the same handler ids and no header. */
#ifndef ONWARD_ACTIVE_H
#define ONWARD_ACTIVE_H

#include <onward/message.h>

enum { ONWARD_ACTIVE_HEADER_MAX = 256 };

/* The header, and data that is not in the receiver's own buffer, are at a multiple of
 * ONWARD_ACTIVE_ALIGNMENT, and valid until the function that is given them returns. */
struct onward_active {
    int source;
    const void *header;
    size_t header_length;
    const void *data;
    size_t length;
    /* ONWARD_OK, unless the receiver's own buffer was too short (ONWARD_ERR_TRUNCATED), or the data
     * never came (ONWARD_ERR_PEER_LOST, _CANCELLED). */
    int status;
};

/* Both functions run as callbacks. */
struct onward_active_spec {
    /* An error goes to the pass's caller. */
    int (*handler)(const struct onward_active *message, void *argument);
    /* Optional. Sees each message, but for its data, before that is moved. It returns true to have
     * it put in *buffer; this same handler is then run, whatever happens, and `data` is the
     * buffer's. Otherwise the library allocates room, and a lack of memory loses the sender. */
    bool (*buffer_for)(const struct onward_active *message, void *argument,
                       struct onward_buffer *buffer);
    void *argument;
};

/* Sets handler `id`, below ONWARD_HANDLERS, to a copy of `spec`; NULL unsets it. Messages that come
 * while there is none are kept for it. ONWARD_ERR_ARGUMENT. */
ONWARD_API int onward_active_set(onward_context *context, unsigned id,
                                 const struct onward_active_spec *spec);

/* Sends a header, which is copied, and data of any length to handler `id` of a rank of the job.
 * With `request`, the buffer is borrowed until that completes. With NULL it is free at once: what
 * cannot leave now is copied, and only onward_loss_observe() tells of a failure.
 * ONWARD_ERR_ARGUMENT, _RANK, _MEMORY. */
ONWARD_API int onward_active_send(onward_context *context, int rank, unsigned id,
                                  const void *header, size_t header_length,
                                  const struct onward_buffer *data, onward_request **request);

/* Sets the one callback that is told, once, of each rank of the job that this context loses from
 * now on, after the handlers of what that rank had sent; NULL for none. `why` is borrowed. */
ONWARD_API int onward_loss_observe(onward_context *context,
                                   void (*lost)(int rank, const char *why, void *argument),
                                   void *argument);

#endif
