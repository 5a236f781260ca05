/* For a launcher: its parameters, and what onward-run and boot_local say to each other. Both run on
 * one host, in its byte order. The protocol may change in any release, with ONWARD_LAUNCH_VERSION.
 *
 * The launcher has one datagram socket, its contact. A process joins by sending a hello there, with
 * one end of a new socket pair: its link, which then carries frames. No wrapper holds the link, so
 * it closes when the process that joined goes. The contact is reached by an inherited descriptor,
 * which works in another network namespace, or by name, which works behind a wrapper that closes
 * descriptors.
 *
 * A hello from ONWARD_LAUNCH_NO_RANK asks for a socket of the launcher's network namespace instead.
 * Ranks use those to hand each other shared memory, and as doorbells. */
#ifndef ONWARD_LAUNCH_H
#define ONWARD_LAUNCH_H

#include <errno.h>
#include <inttypes.h>
#include <onward/segment.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

/* The values of the parameters launch_base_*. */
struct onward_launch_params {
    bool redirect;
    char remote[4096];
};

/* Reads them from every source. From any thread; errors as for onward_framework_open(). */
ONWARD_API int onward_launch_params(struct onward_launch_params *params);

enum {
    ONWARD_LAUNCH_VERSION = 2,
    ONWARD_LAUNCH_RANKS_MAX = 4096,
    ONWARD_LAUNCH_BLOB_MAX = 1 << 20
};

/* The variable holds these numbers in hexadecimal, each followed by a colon. */
#define ONWARD_LAUNCH_VARIABLE "ONWARD_LAUNCHER"
enum onward_launch_field {
    ONWARD_CONTACT_VERSION,
    ONWARD_CONTACT_DESCRIPTOR,
    ONWARD_CONTACT_INODE, /* tells whether the descriptor is still the contact's */
    ONWARD_CONTACT_NAME,
    ONWARD_CONTACT_SECRET, /* any user can reach the name, but only the job knows this */
    ONWARD_CONTACT_FIELDS
};

struct onward_launch_hello {
    uint64_t secret, rank;
};
#define ONWARD_LAUNCH_NO_RANK (UINT64_C(1) << 32)

enum onward_launch_kind {
    /* From a rank */
    ONWARD_LAUNCH_SURVIVE = 1, /* it asks to outlive its peers */
    ONWARD_LAUNCH_BLOB,        /* its part of an exchange */
    ONWARD_LAUNCH_REPORTED,
    ONWARD_LAUNCH_LEAVE, /* value: whether it finalized */
    ONWARD_LAUNCH_ABORT, /* value: the status; data: the message. The answer is a shutdown(). */
    /* From the launcher */
    ONWARD_LAUNCH_WELCOME, /* value: the job's size, or 0 if the rank is taken; data: the job's CPUs
                            */
    ONWARD_LAUNCH_GATHERED, /* data: a ONWARD_LAUNCH_BLOB frame for each rank */
    ONWARD_LAUNCH_LOST,     /* value: the rank; data: why */
    ONWARD_LAUNCH_REPORT,
};

struct onward_launch_header {
    uint32_t kind;
    int32_t value;
    uint64_t length;
};

struct onward_launch_frame {
    enum onward_launch_kind kind;
    int value;
    const char *data;
    size_t length;
    size_t extent; /* with its header */
};

/* Finds the frame at the start of `bytes`: ONWARD_OK, ONWARD_AGAIN or ONWARD_ERR_PROTOCOL. */
static inline int onward_launch_decode(const char *bytes, size_t length,
                                       struct onward_launch_frame *frame)
{
    struct onward_launch_header header;
    if (length < sizeof header)
        return ONWARD_AGAIN;
    memcpy(&header, bytes, sizeof header);
    uint64_t most = ONWARD_LAUNCH_BLOB_MAX;
    if (header.kind == ONWARD_LAUNCH_GATHERED)
        most = (most + sizeof header) * ONWARD_LAUNCH_RANKS_MAX;
    if (header.kind < ONWARD_LAUNCH_SURVIVE || header.kind > ONWARD_LAUNCH_REPORT ||
        header.length > most)
        return ONWARD_ERR_PROTOCOL;
    if (header.length > length - sizeof header)
        return ONWARD_AGAIN;
    *frame = (struct onward_launch_frame){header.kind, header.value, bytes + sizeof header,
                                          header.length, sizeof header + header.length};
    return ONWARD_OK;
}

/* Splits the data of ONWARD_LAUNCH_GATHERED; false unless it is exactly `count` blobs. */
static inline bool onward_launch_split(const char *bytes, size_t length, struct onward_blob *all,
                                       int count)
{
    for (int rank = 0; rank < count; rank++) {
        struct onward_launch_frame frame;
        if (onward_launch_decode(bytes, length, &frame) != ONWARD_OK ||
            frame.kind != ONWARD_LAUNCH_BLOB)
            return false;
        all[rank] = (struct onward_blob){frame.data, frame.length};
        bytes += frame.extent;
        length -= frame.extent;
    }
    return length == 0;
}

/* Reads the variable; false if it is malformed or of another version. */
static inline bool onward_launch_parse_contact(const char *text,
                                               uint64_t contact[ONWARD_CONTACT_FIELDS])
{
    for (int field = 0; field < ONWARD_CONTACT_FIELDS; field++) {
        char *end;
        contact[field] = strtoull(text, &end, 16);
        if (end == text || *end != ':')
            return false;
        text = end + 1;
    }
    return contact[ONWARD_CONTACT_VERSION] == ONWARD_LAUNCH_VERSION &&
           contact[ONWARD_CONTACT_DESCRIPTOR] <= INT32_MAX;
}

/* The name is abstract, so it needs no folder and leaves no file. */
static inline socklen_t onward_launch_address(uint64_t name, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    int length = sprintf(address->sun_path + 1, "onward-run-%" PRIx64, name);
    return (socklen_t)offsetof(struct sockaddr_un, sun_path) + 1 + (socklen_t)length;
}

struct onward_launch_buffer {
    char *bytes;
    size_t length, capacity;
};

static inline bool onward_launch_reserve(struct onward_launch_buffer *buffer, size_t more)
{
    if (buffer->bytes && buffer->capacity - buffer->length >= more)
        return true;
    size_t capacity = 2 * buffer->length + more + 1;
    char *bytes = realloc(buffer->bytes, capacity);
    if (bytes)
        *buffer = (struct onward_launch_buffer){bytes, buffer->length, capacity};
    return bytes;
}

static inline void onward_launch_drop(struct onward_launch_buffer *buffer, size_t length)
{
    buffer->length -= length;
    if (buffer->length)
        memmove(buffer->bytes, buffer->bytes + length, buffer->length);
}

static inline void onward_launch_free(struct onward_launch_buffer *buffer)
{
    free(buffer->bytes);
    *buffer = (struct onward_launch_buffer){0};
}

#endif
