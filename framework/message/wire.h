/* What ranks say to each other. A fragment's kind is the low byte of its header's first word.
 *
 * kind        rest of word 0   word 1           payload
 * EAGER       match space      source and tag   the message
 * OFFER       match space      source and tag   struct ow_offer
 * WITHDRAW    match space      source and tag   the send's id
 * ACCEPT                       the send's id    struct ow_accept
 * WITHDRAWN                    the send's id
 * DATA                         the receive's id the next bytes
 * CREDIT                       bytes */
#ifndef OW_WIRE_H
#define OW_WIRE_H

#include <onward/btl.h>

enum ow_kind { OW_EAGER, OW_OFFER, OW_WITHDRAW, OW_ACCEPT, OW_WITHDRAWN, OW_DATA, OW_CREDIT };

struct ow_offer {
    uint64_t id, length;
    uint64_t address; /* 0 unless the data is contiguous */
    uint64_t starved; /* it would have been eager, had there been credit */
};

struct ow_accept {
    uint64_t id, length;
    uint64_t address; /* 0 asks for DATA fragments, anything else for the bulk path */
    uint64_t key;
};

static inline struct onward_header ow_header(enum ow_kind kind, uint64_t space, uint64_t word)
{
    return (struct onward_header){{space << 8 | kind, word}};
}

#endif
