/* What ranks say to each other. A fragment's kind is the low byte of its header's first word.
 *
 * kind         rest of word 0      word 1           payload
 * EAGER        match space         source and tag   the message
 * RTS          match space         source and tag   struct ow_rts, then any enclosed data
 * ACTIVE       handler             header's length  the header, then the message
 * ACTIVE_RTS   handler             header's length  struct ow_rts, then the header
 * CTS                              the send's id    struct ow_cts
 * DATA                             the send's id    the next bytes
 * PUSH                             the send's id    a starved message, whole
 * ACK                              the send's id
 * CANCEL                           the send's id
 * CANCEL_ACK                       the send's id
 * CREDIT                           the new limit
 * CENSUS                                            see census.c
 * RMA          see rma/
 * HANG         see hang/waves.c */
#ifndef OW_WIRE_H
#define OW_WIRE_H

#include <onward/btl.h>

/* Each eager kind is followed by the kind of its RTS. */
enum ow_kind {
    OW_EAGER,
    OW_RTS,
    OW_ACTIVE,
    OW_ACTIVE_RTS,
    OW_CTS,
    OW_DATA,
    OW_PUSH,
    OW_ACK,
    OW_CANCEL,
    OW_CANCEL_ACK,
    OW_CREDIT,
    OW_CENSUS,
    OW_RMA,
    OW_HANG,
    OW_KINDS
};

/* Where an RTS says that its data is, if not at an address. */
enum {
    OW_SCATTERED, /* with the sender, and not contiguous */
    OW_STARVED,   /* with the sender, which pushes it as soon as it has credit */
    OW_ENCLOSED,  /* in this fragment; the sender only waits to hear of the match */
    /* A pipelined message, which is paid for as an eager one is, and waits for no CTS. */
    OW_FRAGMENTS_FOLLOW,
    OW_BULK_FOLLOWS, /* under ow_pipeline_id() */
};

/* A send's id is a slot in the sender's table for this peer, below a count of that slot's uses. */
struct ow_rts {
    uint64_t id, length, where;
};

/* As a CTS's address: the bulk path, into a layout and so with no address to write to. */
enum { OW_CTS_UNPACKS = 1 };

struct ow_cts {
    uint64_t length;
    uint64_t address; /* 0 asks for DATA fragments, anything else for the bulk path */
    uint64_t bulk_id, key;
};

static inline struct onward_header ow_header(enum ow_kind kind, uint64_t rest, uint64_t word)
{
    return (struct onward_header){{rest << 8 | kind, word}};
}

/* The header of the RTS that stands in for an eager fragment. */
static inline struct onward_header ow_rts_header(struct onward_header eager)
{
    return (struct onward_header){{eager.words[0] + (OW_RTS - OW_EAGER), eager.words[1]}};
}

static inline bool ow_is_address(uint64_t where)
{
    return where > OW_BULK_FOLLOWS;
}

static inline bool ow_is_pipelined(uint64_t where)
{
    return where == OW_FRAGMENTS_FOLLOW || where == OW_BULK_FOLLOWS;
}

/* No id that a receiver makes has this bit. */
static inline uint64_t ow_pipeline_id(uint64_t send_id)
{
    return send_id | UINT64_C(1) << 63;
}

#endif
