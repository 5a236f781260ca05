/* Copying for the data path. These cannot fail. Any thread may call them, but a copier is for one
 * thread at a time. */
#ifndef ONWARD_COPY_H
#define ONWARD_COPY_H

#include <onward/status.h>
#include <string.h>

/* memcpy() for data that another core has just written or is about to read. */
ONWARD_API void onward_copy_long(void *to, const void *from, size_t length);

enum { ONWARD_COPIER_PAIRS = 8 };

/* What has been learnt about copying to one peer. The caller owns it, starts it as zeros, and
 * leaves its fields alone. */
struct onward_copier {
    unsigned pause, turn, trials, faster, wins;
    bool streams;
    float costs[ONWARD_COPIER_PAIRS]; /* nanoseconds a byte */
};

/* onward_copy_long(), into shared memory that the peer has read before. Now and then it times
 * itself, and so learns whether to go round the caches for this peer, and which instructions all
 * long copies should use otherwise. A release store publishes the bytes in either case. */
ONWARD_API void onward_copy_to_peer(struct onward_copier *copier, void *to, const void *from,
                                    size_t length);

/* Makes it time the next copies, for a caller that has not used it for a while. */
static inline void onward_copier_doubt(struct onward_copier *copier)
{
    copier->pause = 0;
}

/* For a caller that would rather store the bytes itself, as when it packs them. Call it once for
 * each payload, since it counts them. If it is true, put them together in private memory, and pass
 * them to onward_copy_to_peer(). */
ONWARD_API bool onward_copier_wants(struct onward_copier *copier, size_t length);

/* For a caller with no copier: whether long copies now overwrite lines without fetching them. Then
 * it is faster to put this many bytes together in private memory and copy them, than to store them
 * where the peer reads. */
ONWARD_API bool onward_copy_beats_stores(size_t length);

/* Whether `to` is just ahead of `from` within their pages, which rules out the fastest copy. */
static inline bool onward_copy_clashes(const void *to, const void *from)
{
    return ((uintptr_t)to - (uintptr_t)from - 1) % 4096 < 63;
}

/* Whether the program runs under AddressSanitizer, and that forbids some of these bytes. */
ONWARD_API bool onward_is_poisoned(void *bytes, size_t length);

/* Whether the program runs under a sanitizer, which sees only the copies that memcpy() makes. */
ONWARD_API bool onward_sanitized;

enum { ONWARD_COPY_SHORT = 64 };

/* The same, with no call up to that length. Either pointer may be NULL if there are no bytes. */
static inline void onward_copy(void *to, const void *from, size_t length)
{
    char *out = (char *)to;
    const char *in = (const char *)from;
    if (length >= 8 && length <= 16) {
        memcpy(out, in, 8);
        memcpy(out + length - 8, in + length - 8, 8);
    } else if (length > ONWARD_COPY_SHORT) {
        onward_copy_long(to, from, length);
    } else if (length > 32) {
        memcpy(out, in, 32);
        memcpy(out + length - 32, in + length - 32, 32);
    } else if (length > 16) {
        memcpy(out, in, 16);
        memcpy(out + length - 16, in + length - 16, 16);
    } else if (length >= 4) {
        memcpy(out, in, 4);
        memcpy(out + length - 4, in + length - 4, 4);
    } else if (length > 0) {
        out[0] = in[0];
        out[length / 2] = in[length / 2];
        out[length - 1] = in[length - 1];
    }
}

/* The same, for a buffer of the program's: a sanitizer reports one that is too short. */
static inline void onward_copy_to_program(void *to, const void *from, size_t length)
{
    if (__builtin_expect(onward_sanitized, 0) && length > 0)
        onward_copy_long(to, from, length);
    else
        onward_copy(to, from, length);
}

#endif
