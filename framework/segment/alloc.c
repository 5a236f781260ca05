/* onward_alloc(). A large block is a segment by itself. Small ones are rounded up to a power of two
 * and cut from slabs, since a process may have only so many mappings. The records are private, so
 * no peer's stray write can harm them. */
#include "segment/host.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>

enum {
    SMALLEST_SHIFT = 6,
    LARGEST_SHIFT = 18,
    SIZES = LARGEST_SHIFT - SMALLEST_SHIFT + 1,
    LARGEST_SMALL = 1 << LARGEST_SHIFT,
    SLAB = 4 << 20,
};

struct slab {
    struct onward_segment segment; /* private memory if its name has no file */
    uint64_t made_in;              /* the host's file at the time */
    struct onward_list with_room;
    size_t padding;                 /* before the first block, to align it */
    size_t block, used, first_free; /* no word of `taken` before `first_free` has a clear bit */
    uint64_t taken[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct slab **slabs; /* by address */
static atomic_size_t slab_count;
static struct onward_list with_room[SIZES];

static size_t blocks_in(const struct slab *slab)
{
    return slab->block > LARGEST_SMALL ? 1 : SLAB / slab->block;
}

/* How many slabs start at or before an address. */
static size_t slabs_up_to(const void *address)
{
    size_t low = 0, high = slab_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if ((uintptr_t)slabs[middle]->segment.base <= (uintptr_t)address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static struct slab *slab_of(const void *address, size_t *offset)
{
    size_t count = slabs_up_to(address);
    struct slab *slab = count ? slabs[count - 1] : NULL;
    *offset = slab ? (uintptr_t)address - (uintptr_t)slab->segment.base : 0;
    return slab && *offset < slab->segment.name.length ? slab : NULL;
}

/* The kernel refuses a private mapping that could never be filled, but not a shared one. */
static bool could_be_filled(size_t length)
{
    struct sysinfo system;
    return sysinfo(&system) == 0 && length / system.mem_unit <= system.totalram + system.totalswap;
}

static bool get_memory(struct onward_segment *segment, size_t length)
{
    if (could_be_filled(length) && onward_segment_create(length, segment) == ONWARD_OK)
        return true;
    segment->name.length = length;
    segment->base = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return segment->base != MAP_FAILED;
}

static struct slab *add_slab(size_t length, size_t block)
{
    struct slab **grown = realloc(slabs, (slab_count + 1) * sizeof(struct slab *));
    slabs = grown ? grown : slabs;
    struct slab *slab = calloc(1, sizeof *slab + (length / block + 63) / 64 * sizeof(uint64_t));
    if (!grown || !slab || !get_memory(&slab->segment, length)) {
        free(slab);
        return NULL;
    }
    slab->block = block;
    slab->made_in = ow_host.file;
    onward_list_init(&slab->with_room);
    size_t at = slabs_up_to(slab->segment.base);
    memmove(slabs + at + 1, slabs + at, (slab_count - at) * sizeof(struct slab *));
    slabs[at] = slab;
    slab_count++;
    return slab;
}

static void remove_slab(struct slab *slab)
{
    struct onward_segment *segment = &slab->segment;
    size_t after = slabs_up_to(segment->base);
    memmove(slabs + after - 1, slabs + after, (slab_count - after) * sizeof(struct slab *));
    slab_count--;
    onward_list_remove(&slab->with_room);
    if (!segment->name.file) {
        munmap(segment->base, segment->name.length);
    } else {
        if (!ow_host.forked) /* a peer may keep it mapped, for the next message */
            ow_discard(segment->base, segment->name.length);
        onward_segment_unmap(segment);
    }
    free(slab);
}

static struct slab *add_large_block(size_t length, size_t alignment)
{
    size_t slack = alignment > ow_whole_pages(1) ? alignment : 0;
    struct slab *slab = length <= SIZE_MAX - slack ? add_slab(length + slack, length) : NULL;
    if (slab)
        slab->padding = -(uintptr_t)slab->segment.base & (alignment - 1);
    return slab;
}

/* The slabs with room for a small block. */
static struct onward_list *list_for(size_t block)
{
    struct onward_list *list = &with_room[__builtin_ctzll(block) - SMALLEST_SHIFT];
    if (!list->next)
        onward_list_init(list);
    return list;
}

static struct slab *slab_with_room(size_t length, size_t alignment)
{
    if (length > LARGEST_SMALL || alignment > ow_whole_pages(1))
        return add_large_block(OW_MAX(length, LARGEST_SMALL + 1), alignment);
    size_t block = 1 << SMALLEST_SHIFT;
    while (block < length || block < alignment)
        block *= 2;
    /* A slab from before the job is private, and one from before a fork() is the parent's. */
    ONWARD_LIST_EACH (node, list_for(block)) {
        struct slab *slab = ONWARD_CONTAINER(node, struct slab, with_room);
        if (slab->made_in == ow_host.file)
            return slab;
    }
    struct slab *slab = add_slab(SLAB, block);
    if (slab)
        onward_list_append(list_for(block), &slab->with_room);
    return slab;
}

static void *take_block(struct slab *slab)
{
    while (slab->taken[slab->first_free] == UINT64_MAX)
        slab->first_free++;
    unsigned bit = (unsigned)__builtin_ctzll(~slab->taken[slab->first_free]);
    slab->taken[slab->first_free] |= UINT64_C(1) << bit;
    if (++slab->used == blocks_in(slab))
        onward_list_remove(&slab->with_room);
    return (char *)slab->segment.base + slab->padding + (slab->first_free * 64 + bit) * slab->block;
}

/* The only slab with room for its size stays, or a loop would make and remove it each time. */
static void give_block_back(struct slab *slab, size_t index)
{
    slab->taken[index / 64] &= ~(UINT64_C(1) << index % 64);
    slab->first_free = OW_MIN(slab->first_free, index / 64);
    bool small = blocks_in(slab) > 1;
    if (small && onward_list_empty(&slab->with_room))
        onward_list_append(list_for(slab->block), &slab->with_room);
    if (--slab->used == 0 && (!small || slab->with_room.next != slab->with_room.prev))
        remove_slab(slab);
}

int onward_alloc(size_t length, void **memory)
{
    return onward_alloc_aligned(length, 1, memory);
}

int onward_alloc_aligned(size_t length, size_t alignment, void **memory)
{
    if (alignment == 0 || (alignment & (alignment - 1)) != 0)
        return onward_fail(ONWARD_ERR_ARGUMENT, "an alignment of %zu is not a power of two",
                           alignment);
    pthread_mutex_lock(&lock);
    struct slab *slab = slab_with_room(length, alignment);
    if (slab)
        *memory = take_block(slab);
    pthread_mutex_unlock(&lock);
    return slab ? ONWARD_OK : onward_fail(ONWARD_ERR_MEMORY, "cannot allocate %zu bytes", length);
}

int onward_free(void *memory)
{
    size_t offset;
    pthread_mutex_lock(&lock);
    struct slab *slab = slab_of(memory, &offset);
    size_t index = slab ? (offset - slab->padding) / slab->block : 0;
    bool taken = slab && index < blocks_in(slab) && offset == slab->padding + index * slab->block &&
                 slab->taken[index / 64] >> index % 64 & 1;
    if (taken)
        give_block_back(slab, index);
    pthread_mutex_unlock(&lock);
    if (taken || !memory)
        return ONWARD_OK;
    return onward_fail(ONWARD_ERR_ARGUMENT,
                       "%p was not given by onward_alloc() or MPI_Alloc_mem, or is freed already",
                       memory);
}

bool onward_segment_find(const void *address, size_t length, struct onward_segment_name *name,
                         size_t *offset)
{
    if (atomic_load_explicit(&slab_count, memory_order_relaxed) == 0)
        return false;
    size_t at;
    pthread_mutex_lock(&lock);
    const struct slab *slab = slab_of(address, &at);
    bool found = slab && length <= slab->segment.name.length - at &&
                 onward_segment_reachable(&slab->segment.name);
    if (found) {
        *name = slab->segment.name;
        *offset = at;
    }
    pthread_mutex_unlock(&lock);
    return found;
}
