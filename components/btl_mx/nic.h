/* What the engine needs of a NIC: tagged sends and receives that are posted, then tested. A message
 * takes the oldest receive that fits it, and those of one sender do so in the order sent. They may
 * complete in any order. */
#ifndef MX_NIC_H
#define MX_NIC_H

#include <netinet/in.h>
#include <onward/btl.h>

enum {
    NIC_NAME_MAX = 64,
    NIC_ADDRESS_MAX = 256,
    NIC_NAP = 1000, /* microseconds between looks at a NIC that cannot end a sleep */
};

/* Tags keep to these, since providers reserve some of the 64 bits. */
#define NIC_TAG_BITS ((UINT64_C(1) << 47) - 1)
/* A tag with this bit is received by its exact value. All others go to the same receives. */
#define NIC_TAG_EXACT (UINT64_C(1) << 46)

union ip_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

enum nic_access {
    NIC_OWN,    /* the engine's memory, of which the request told */
    NIC_SOURCE, /* of sends and writes */
    NIC_SINK,   /* of receives and reads */
    NIC_REMOTE, /* for peers to write and read */
};

/* Registered memory. The engine fills in the first three fields. */
struct nic_region {
    void *data;
    size_t length;
    enum nic_access access;
    uint64_t remote, key; /* how peers name its first byte */
    void *handle;         /* the driver's, as is the node */
    struct onward_list node;
};

/* One send or receive. From posting until test() returns it, it is the driver's. */
struct nic_op {
    void *context[8];                /* first, and as large as libfabric's FI_CONTEXT2 */
    const struct nic_region *region; /* around `data`, if the NIC needs one */
    void *data;
    size_t length;        /* a completed receive has that of the message */
    uint64_t tag;         /* likewise; after a failure, 0 if the NIC does not say */
    uint64_t remote, key; /* the peer's memory, for a write or read */
    const char *failure;  /* static text, or NULL */
};

struct nic_request {
    int size;          /* of the job */
    bool named;        /* software will do in place of hardware */
    bool one_host;     /* listen on loopback only */
    bool cautious;     /* take the first NIC, not the nearest */
    int local_rank;    /* how many ranks of this host come before this one */
    uint32_t key;      /* the same on all ranks */
    size_t own_length; /* how much will be registered as NIC_OWN */
};

/* The start of a driver's state, which its open() fills in. */
struct nic {
    char name[NIC_NAME_MAX]; /* only NICs of one name understand each other */
    char device[NIC_NAME_MAX];
    size_t max_message, max_receives;
    bool guessed;        /* it is not the one that a cautious request gets */
    bool needs_regions;  /* around the buffers of all operations */
    bool has_rma;        /* the driver's write() and read() work */
    int fd;              /* readable when there is work, after arm(); or -1 */
    union ip_address ip; /* set if peers can reach a witness there */
    bool software;       /* it is on top of the kernel's sockets, so the witness shares its fate */
    size_t address_length;
    uint8_t address[NIC_ADDRESS_MAX];
};

/* None of these blocks. They fail through onward_fail(). */
struct nic_driver {
    int (*open)(const struct nic_request *request, struct nic **nic);
    /* The address has NIC_ADDRESS_MAX bytes, of which `length` are meant. */
    int (*connect)(struct nic *nic, int peer, const void *address, size_t length);
    /* Both may answer ONWARD_AGAIN. A receive ignores the bits of the tag outside `mask`. */
    int (*send)(struct nic *nic, int peer, struct nic_op *op);
    int (*receive)(struct nic *nic, struct nic_op *op, uint64_t mask);
    /* Makes progress, and returns how many completed operations it put in `done`, or an error. */
    int (*test)(struct nic *nic, struct nic_op **done, int most);
    /* Takes back a receive. False if test() has yet to return it, cancelled or not. */
    bool (*cancel)(struct nic *nic, struct nic_op *op);
    /* Optional: a first message has passed to or from some peer. */
    void (*met)(struct nic *nic);
    /* Optional: nothing more will be sent to the peer. True if nothing that is under way with it
     * will touch its buffer again. */
    bool (*forget)(struct nic *nic, int peer);
    /* Optional, and only with a descriptor: ONWARD_OK if it is safe to sleep, or ONWARD_AGAIN. */
    int (*arm)(struct nic *nic);
    /* Drops whatever is still posted or registered. */
    void (*close)(struct nic *nic);
    /* Only with `needs_regions` or `has_rma`. Any registration may fail, as for memory that is
     * read-only, or more than the process may lock. */
    int (*add_region)(struct nic *nic, struct nic_region *region);
    void (*remove_region)(struct nic *nic, struct nic_region *region);
    /* Optional, and as send(). A write completes once its data is in the peer's memory. */
    int (*write)(struct nic *nic, int peer, struct nic_op *op);
    int (*read)(struct nic *nic, int peer, struct nic_op *op);
};

extern const struct nic_driver fabric_driver, myrinet_driver;

/* The component's parameters. */
extern struct settings {
    int driver;
    const char *const *providers;
    const char *domain, *devices;
    int64_t proof_timeout, timeout, silence_limit;
    int64_t cell_size, cells, peer_cells, receives, piece_size;
} settings;

#endif
