#include "coll/place.h"

#include <string.h>

/* Small enough that two batches stay in the nearest cache. */
enum { BATCH = 8192 };

void ow_place_read(struct ow_place from, void *to, size_t length)
{
    if (from.buffer)
        from.buffer->layout->pack(from.buffer, from.at, to, length);
    else
        memcpy(to, (const void *)from.at, length);
}

void ow_place_write(struct ow_place to, const void *from, size_t length)
{
    if (to.buffer)
        to.buffer->layout->unpack(to.buffer, to.at, from, length);
    else
        memcpy((void *)to.at, from, length);
}

void ow_place_copy(struct ow_place from, struct ow_place to, size_t length)
{
    if (!from.buffer) {
        ow_place_write(to, (const void *)from.at, length);
    } else if (!to.buffer) {
        ow_place_read(from, (void *)to.at, length);
    } else {
        char batch[BATCH];
        for (size_t done = 0; done < length; done += BATCH) {
            size_t part = OW_MIN(length - done, BATCH);
            ow_place_read(ow_after(from, done), batch, part);
            ow_place_write(ow_after(to, done), batch, part);
        }
    }
}

size_t ow_batch_size(const struct onward_reduction *reduction)
{
    return OW_MAX(BATCH - BATCH % reduction->element, reduction->element);
}

static const void *in_memory(struct ow_place place, size_t length, void *spare)
{
    if (!place.buffer)
        return (const void *)place.at;
    ow_place_read(place, spare, length);
    return spare;
}

void ow_place_combine(const struct onward_reduction *reduction, struct ow_place left,
                      struct ow_place right, struct ow_place to, size_t length, char *workspace)
{
    if (!left.buffer && !right.buffer && !to.buffer) {
        reduction->combine((const void *)left.at, (const void *)right.at, (void *)to.at,
                           length / reduction->element, reduction->state);
        return;
    }
    size_t batch = ow_batch_size(reduction);
    for (size_t done = 0; done < length; done += batch) {
        size_t part = OW_MIN(length - done, batch);
        void *out = to.buffer ? workspace : (void *)(to.at + done);
        reduction->combine(in_memory(ow_after(left, done), part, workspace + batch),
                           in_memory(ow_after(right, done), part, workspace), out,
                           part / reduction->element, reduction->state);
        if (to.buffer)
            ow_place_write(ow_after(to, done), out, part);
    }
}

static void pack_window(const struct onward_buffer *from, size_t offset, void *piece, size_t length)
{
    ow_place_read((struct ow_place){from->state, (uintptr_t)from->data + offset}, piece, length);
}

static void unpack_window(const struct onward_buffer *to, size_t offset, const void *piece,
                          size_t length)
{
    ow_place_write((struct ow_place){to->state, (uintptr_t)to->data + offset}, piece, length);
}

const struct onward_layout ow_window_layout = {.pack = pack_window, .unpack = unpack_window};

/* The place of a byte of the chain. Cuts *length down to what follows it in the same buffer. */
static struct ow_place locate(const struct ow_chain *chain, size_t offset, size_t *length)
{
    int low = 0;
    for (int high = chain->count; high - low > 1;) {
        int middle = low + (high - low) / 2;
        if (chain->starts[middle] <= offset)
            low = middle;
        else
            high = middle;
    }
    *length = OW_MIN(*length, chain->starts[low + 1] - offset);
    return ow_after(ow_place_of(&chain->buffers[low]), offset - chain->starts[low]);
}

static void pack_chain(const struct onward_buffer *from, size_t offset, void *piece, size_t length)
{
    for (size_t done = 0, part; done < length; done += part) {
        part = length - done;
        struct ow_place place = locate(from->state, offset + done, &part);
        ow_place_read(place, (char *)piece + done, part);
    }
}

static void unpack_chain(const struct onward_buffer *to, size_t offset, const void *piece,
                         size_t length)
{
    for (size_t done = 0, part; done < length; done += part) {
        part = length - done;
        struct ow_place place = locate(to->state, offset + done, &part);
        ow_place_write(place, (const char *)piece + done, part);
    }
}

struct ow_place ow_chain_init(struct ow_chain *chain, const struct onward_buffer *buffers,
                              int count)
{
    static const struct onward_layout layout = {.pack = pack_chain, .unpack = unpack_chain};
    struct ow_place start = {0};
    size_t length = 0;
    bool adjacent = true;
    for (int i = 0; i < count; length += buffers[i++].length) {
        chain->starts[i] = length;
        if (length == 0)
            start = ow_place_of(&buffers[i]);
        else if (buffers[i].length > 0)
            adjacent &= ow_same_place(ow_after(start, length), ow_place_of(&buffers[i]));
    }
    chain->starts[count] = length;
    chain->buffers = buffers;
    chain->count = count;
    chain->stream = (struct onward_buffer){.length = length, .layout = &layout, .state = chain};
    return adjacent ? start : ow_place_of(&chain->stream);
}
