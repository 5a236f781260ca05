/* What this process holds in common with the other ranks of its host. */
#ifndef OW_HOST_H
#define OW_HOST_H

#include "boot/store.h"
#include "util/util.h"

#include <onward/segment.h>
#include <sys/un.h>

/* Written only while the process joins or leaves. */
struct ow_host {
    int fd;              /* of the host's file, or -1 */
    uint64_t file;       /* its random identity, or 0 */
    uint64_t start, end; /* this rank's part of it, in which it makes its segments */
    int rank, size;
    bool *sharing; /* by rank: whether it holds the same file */
    bool forked;   /* this is a child of fork(), which must leave its parent's segments alone */
    int (*local_socket)(void);
    char why[256]; /* there is no file */
};

extern struct ow_host ow_host;

/* host.c */
/* onward_host_join(), in rounds of a job's store. */
int ow_host_join(onward_context *context, struct ow_store *store, const int *hosts);
int ow_fail_unshared(void);

/* doorbell.c. A Unix datagram socket that the host's ranks can reach, with a new name if `name`. */
int ow_socket_open(int *fd, uint64_t *name);
struct onward_blob ow_socket_address(uint64_t name, struct sockaddr_un *address);

/* segment.c */
size_t ow_whole_pages(size_t length);
/* Gives shared pages back to the system, whoever else has them mapped. */
void ow_discard(void *pages, size_t length);
void ow_segments_forget(void);

/* kernel.c */
int ow_kernel_join(void);
void ow_kernel_leave(void);

#endif
