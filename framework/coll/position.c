#include "coll/position.h"

#include <onward/copy.h>

/* Small enough that two batches stay in the nearest cache. */
enum { BATCH = 8192 };

static void read_from(struct onward_position from, void *to, size_t length)
{
    from.buffer->layout->pack(from.buffer, from.at, to, length);
}

static void write_to(struct onward_position to, const void *from, size_t length)
{
    to.buffer->layout->unpack(to.buffer, to.at, from, length);
}

static OW_NOINLINE void copy_stream(struct onward_position from, struct onward_position to,
                                    size_t length)
{
    char batch[BATCH];
    for (size_t done = 0; done < length; done += BATCH) {
        size_t part = OW_MIN(length - done, BATCH);
        read_from(onward_after(from, done), batch, part);
        write_to(onward_after(to, done), batch, part);
    }
}

void onward_position_copy(struct onward_position from, struct onward_position to, size_t length)
{
    if (from.buffer && to.buffer)
        copy_stream(from, to, length);
    else if (from.buffer)
        read_from(from, (void *)to.at, length);
    else if (to.buffer)
        write_to(to, (const void *)from.at, length);
    else if (length <= ONWARD_COPY_SHORT)
        onward_copy((void *)to.at, (const void *)from.at, length);
    else
        memcpy((void *)to.at, (const void *)from.at, length);
}

static size_t batch_size(const struct onward_reduction *reduction)
{
    return OW_MAX(BATCH - BATCH % reduction->element, reduction->element);
}

size_t ow_workspace_size(const struct onward_reduction *reduction)
{
    return 2 * batch_size(reduction);
}

static const void *in_memory(struct onward_position position, size_t length, void *spare)
{
    if (!position.buffer)
        return (const void *)position.at;
    read_from(position, spare, length);
    return spare;
}

void ow_combine_streams(const struct onward_reduction *reduction, struct onward_position left,
                        struct onward_position right, struct onward_position to, size_t length,
                        char *workspace)
{
    size_t batch = batch_size(reduction);
    for (size_t done = 0; done < length; done += batch) {
        size_t part = OW_MIN(length - done, batch);
        void *out = to.buffer ? workspace : (void *)(to.at + done);
        reduction->combine(in_memory(onward_after(left, done), part, workspace + batch),
                           in_memory(onward_after(right, done), part, workspace), out,
                           part / reduction->element, reduction->state);
        if (to.buffer)
            write_to(onward_after(to, done), out, part);
    }
}

/* A slice of a stream is a buffer whose `state` is the whole, and whose `data` is its offset. */

static struct onward_position in_whole(const struct onward_buffer *slice, size_t offset)
{
    return (struct onward_position){slice->state, (uintptr_t)slice->data + offset};
}

static void pack_slice(const struct onward_buffer *from, size_t offset, void *piece, size_t length)
{
    read_from(in_whole(from, offset), piece, length);
}

static void unpack_slice(const struct onward_buffer *to, size_t offset, const void *piece,
                         size_t length)
{
    write_to(in_whole(to, offset), piece, length);
}

static const struct onward_layout slicing = {.pack = pack_slice, .unpack = unpack_slice};

struct onward_position ow_position_narrow(struct onward_position position, size_t length)
{
    while (position.buffer) {
        struct onward_position inner = position.buffer->layout == &slicing
                                           ? in_whole(position.buffer, position.at)
                                           : ow_chain_narrow(position, length);
        if (inner.buffer == position.buffer)
            break;
        position = inner;
    }
    return position;
}

struct onward_buffer onward_buffer_at(struct onward_position position, size_t length)
{
    return (struct onward_buffer){(void *)position.at, length, position.buffer ? &slicing : NULL,
                                  (void *)position.buffer};
}
