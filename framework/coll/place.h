/* Places: positions in memory or in a buffer's stream, so that algorithms need not know which. */
#ifndef OW_COLL_PLACE_H
#define OW_COLL_PLACE_H

#include "util/util.h"

#include <onward/coll.h>

struct ow_place {
    const struct onward_buffer *buffer; /* one with a layout, or NULL for plain memory */
    uintptr_t at;                       /* an offset in its stream, or an address */
};

static inline struct ow_place ow_place_of(const struct onward_buffer *buffer)
{
    return buffer->layout ? (struct ow_place){buffer, 0}
                          : (struct ow_place){NULL, (uintptr_t)buffer->data};
}

static inline struct ow_place ow_after(struct ow_place place, size_t bytes)
{
    return (struct ow_place){place.buffer, place.at + bytes};
}

static inline bool ow_same_place(struct ow_place a, struct ow_place b)
{
    return a.buffer == b.buffer && a.at == b.at;
}

static inline void ow_buffer_release(const struct onward_buffer *buffer)
{
    if (buffer->layout && buffer->layout->release)
        buffer->layout->release(buffer);
}

/* The layout of a buffer whose `state` is a place's buffer, and whose `data` is its offset. */
extern const struct onward_layout ow_window_layout;

/* The bytes at a place, for a send or receive. */
static inline struct onward_buffer ow_window(struct ow_place place, size_t length)
{
    return (struct onward_buffer){(void *)place.at, length, place.buffer ? &ow_window_layout : NULL,
                                  (void *)place.buffer};
}

void ow_place_read(struct ow_place from, void *to, size_t length);
void ow_place_write(struct ow_place to, const void *from, size_t length);
void ow_place_copy(struct ow_place from, struct ow_place to, size_t length);

/* Data with a layout is combined a batch at a time, in a workspace of twice this many bytes. */
size_t ow_batch_size(const struct onward_reduction *reduction);
void ow_place_combine(const struct onward_reduction *reduction, struct ow_place left,
                      struct ow_place right, struct ow_place to, size_t length, char *workspace);

/* Buffers end to end, as one stream. Buffer i starts at starts[i], and the last ends at
 * starts[count]. */
struct ow_chain {
    struct onward_buffer stream;
    const struct onward_buffer *buffers;
    int count;
    size_t starts[];
};

/* Fills in a chain that has room for its starts, and returns where its stream begins. */
struct ow_place ow_chain_init(struct ow_chain *chain, const struct onward_buffer *buffers,
                              int count);

#endif
