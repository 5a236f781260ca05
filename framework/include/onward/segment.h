/* What the ranks of one host share: memory, doorbells, and copies by the kernel.
 *
 * The ranks of a host hold one anonymous file, and a segment is a range of it. So its name is plain
 * data that can be sent in any way, and mapping it needs nothing of the rank that made it.
 *
 * <onward.h> gives the rules for all calls. Any thread may make these, in a callback too, and none
 * waits for another rank. Apart from onward_alloc() and onward_free(), they are for use in a job.
 */
#ifndef ONWARD_SEGMENT_H
#define ONWARD_SEGMENT_H

#include <onward/boot.h>
#include <sys/uio.h>

/* Whether this rank and `rank` of the job hold the same file; both find the same. Ranks of one host
 * do, unless a launcher other than onward-run put them in different network namespaces. */
ONWARD_API bool onward_shares_memory(int rank);

/* Whether such a rank is still in the job, by the kernel's account. It costs a system call. */
ONWARD_API bool onward_is_present(int rank);

/* Segments */

struct onward_segment_name {
    uint64_t file; /* which host's; never 0, so a zeroed name can stand for none */
    uint64_t offset, length, serial;
};

/* One mapping of a segment. A zeroed one is not mapped. */
struct onward_segment {
    void *base; /* aligned to a page; name.length bytes follow */
    struct onward_segment_name name;
};

/* Makes and maps a segment of zeros, whose pages take memory once they are touched. It lasts until
 * its last mapping is undone, by whichever rank. ONWARD_ERR_MEMORY, _SYSTEM; ONWARD_ERR_UNSUPPORTED
 * if this rank has no shared memory. */
ONWARD_API int onward_segment_create(size_t length, struct onward_segment *segment);

/* Maps a segment of any rank of this host, this one included. ONWARD_ERR_UNREACHABLE if it is not
 * reachable; ONWARD_ERR_NOT_FOUND if it has ended or never was; ONWARD_ERR_MEMORY. */
ONWARD_API int onward_segment_map(const struct onward_segment_name *name,
                                  struct onward_segment *segment);

/* Undoes either call and zeroes *segment; also after finalize. Nothing if it is not mapped. */
ONWARD_API void onward_segment_unmap(struct onward_segment *segment);

/* Whether this rank shares memory with the one that made the segment, which then holds the other
 * way round too. It makes no system call. */
ONWARD_API bool onward_segment_reachable(const struct onward_segment_name *name);

/* Memory for messages and windows */

/* Like malloc(), aligned to 64 bytes, but in a segment where this rank has shared memory: ranks of
 * its host then reach it with a plain copy. A child of fork() shares it too. It may be called, and
 * the memory stays valid, outside a job. ONWARD_ERR_MEMORY. */
ONWARD_API int onward_alloc(size_t length, void **memory);
/* The same, and aligned to a power of two; ONWARD_ERR_ARGUMENT if it is none. */
ONWARD_API int onward_alloc_aligned(size_t length, size_t alignment, void **memory);

/* Frees what those gave, or nothing for NULL. ONWARD_ERR_ARGUMENT for anything else. */
ONWARD_API int onward_free(void *memory);

/* Whether these bytes lie in one segment of onward_alloc(). If so, a peer that maps *name finds
 * them at base + *offset, until they are freed. Many blocks may share a segment. */
ONWARD_API bool onward_segment_find(const void *address, size_t length,
                                    struct onward_segment_name *name, size_t *offset);

/* Doorbells, which end the sleep of a context in another process */

typedef struct onward_doorbell onward_doorbell;

/* Makes a doorbell with a passive watch on `context`, and gives its name, which is never 0. The
 * doorbell belongs to that context's threads. ONWARD_ERR_MEMORY, _SYSTEM, _UNSUPPORTED. */
ONWARD_API int onward_doorbell_open(onward_context *context, onward_doorbell **doorbell,
                                    uint64_t *name);

/* Rings the doorbell `name` of a rank that shares memory with this one, by way of one's own. It
 * costs a system call, so ring only a rank that has said that it sleeps. A rank that has gone is
 * no error. */
ONWARD_API void onward_doorbell_ring(onward_doorbell *own, uint64_t name);

/* Sets the one function that the watch calls when the doorbell has been rung. */
ONWARD_API void onward_doorbell_observe(onward_doorbell *doorbell, void (*rung)(void *argument),
                                        void *argument);

/* Before its context is destroyed. Nothing for NULL. */
ONWARD_API void onward_doorbell_close(onward_doorbell *doorbell);

/* Copies by the kernel, from and to any memory of a rank of this host
 *
 * `rank` is of the job. The errors are:
 *   ONWARD_ERR_UNSUPPORTED  denied, for credentials, namespaces, a security policy or valgrind, or
 *                           while the rank dies. It may begin at any time, and then lasts;
 *   ONWARD_ERR_PEER_LOST    the rank has gone;
 *   ONWARD_ERR_ARGUMENT     some of the memory is not mapped, or is read-only.
 * After any, some of the bytes may have been copied. */

ONWARD_API int onward_kernel_read(int rank, void *to, uint64_t from, size_t length);
ONWARD_API int onward_kernel_write(int rank, uint64_t to, const void *from, size_t length);

/* The same for any number of pieces, with the same sum on both sides. Both arrays are used up. */
ONWARD_API int onward_kernel_readv(int rank, struct iovec *local, size_t local_count,
                                   struct iovec *remote, size_t remote_count);
ONWARD_API int onward_kernel_writev(int rank, struct iovec *local, size_t local_count,
                                    struct iovec *remote, size_t remote_count);

/* Whether the kernel allows them now. The first call for a rank tries one. */
ONWARD_API bool onward_kernel_reaches(int rank);

/* Descriptors over Unix sockets, for launchers and `boot` components
 *
 * `to` is a socket address, or empty on a connected socket. These block as the socket does, and set
 * errno on failure. A descriptor that they return is close-on-exec and the caller's; -1 is none. */

ONWARD_API bool onward_descriptor_send(int socket, struct onward_blob to, struct onward_blob note,
                                       int fd);
/* Takes a message, and gives its descriptor if it has one and a note of that length. */
ONWARD_API int onward_descriptor_receive(int socket, void *note, size_t length);
/* Sends a note with a new socket, and waits for an answer on that. */
ONWARD_API int onward_descriptor_request(int socket, struct onward_blob to,
                                         struct onward_blob note);
/* Closes a socket that came with a request, after sending it a copy of `fd` unless that is -1. */
ONWARD_API void onward_descriptor_answer(int request, int fd);

/* For a program that runs components without a job, as onward-check does */

/* Collective, as onward_init() does it. `hosts` has the lowest rank of each rank's host, and of
 * `boot` only exchange() and local_socket() are used, the latter until the leave. A rank
 * that can have no shared memory still succeeds, and the calls above then say why. */
ONWARD_API int onward_host_join(onward_context *context, int rank, int size, const int *hosts,
                                const struct onward_boot *boot);
ONWARD_API void onward_host_leave(void);

#endif
