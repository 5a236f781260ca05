#ifndef OW_KEEPALIVE_H
#define OW_KEEPALIVE_H

#include <netinet/in.h>
#include <onward/boot.h>

/* What a rank tells the others. It is all zeros unless the rank can be watched. */
struct ow_keepalive_address {
    uint32_t token; /* tells the rank from whatever else may answer at that address */
    union {
        struct sockaddr any;
        struct sockaddr_in6 largest;
    } socket;
};

struct ow_keepalive_address ow_keepalive_address(void);

/* Starts to watch that rank, if both take part. */
void ow_keepalive_connect(int rank, const struct ow_keepalive_address *address);

#endif
