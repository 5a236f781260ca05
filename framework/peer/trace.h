/* Telling tracers of transfers. A traced context's peers have no direct path, so each send has a
 * struct ow_transfer, and each fragment arrives by way of ow_trace_arrival(). Everything here needs
 * the context locked, unless it says otherwise. */
#ifndef OW_PEER_TRACE_H
#define OW_PEER_TRACE_H

#include "peer/transfer.h"
#include "trace/trace.h"

/* Each of the first three has the transfer's end told too. */

/* `rank` is the source's in the job, or ONWARD_ANY_SOURCE. */
void ow_trace_post(struct ow_transfer *receive, int rank);
/* The receive has its peer, and its result the tag. */
void ow_trace_receive(struct ow_transfer *receive, uint64_t number, size_t length);
/* Comes before each attempt to emit the envelope. */
void ow_trace_send(struct ow_transfer *send);
void ow_trace_match(struct ow_transfer *send);

/* Counts the messages from a peer, before their handlers run. */
void ow_trace_arrival(struct ow_peer *peer, struct onward_header header);
/* An active message whose data came whole. */
void ow_trace_active(const struct ow_peer *peer, uint64_t number, unsigned id, size_t length);
/* Unlocked. */
void ow_trace_access(const struct ow_peers *peers, int rank, size_t length, bool outgoing);

#endif
