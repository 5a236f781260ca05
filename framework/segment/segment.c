/* Segments are ranges of the host's file. The last to unmap one punches it out of the file, and the
 * rank that made it may then use the range again. */
#include "segment/host.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* The last word of a range counts its mappings, below the serial number of its segment. */
enum { COUNT_BITS = 28 };

struct range {
    struct onward_list node;
    struct onward_segment_name name;
    bool abandoned; /* by this rank; others may still have it mapped */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct onward_list ranges = {&ranges, &ranges}; /* that this rank uses, by offset */
static uint64_t last_serial;

size_t ow_whole_pages(size_t length)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    return (length + page - 1) / page * page;
}

void ow_discard(void *pages, size_t length)
{
    munlock(pages, length); /* after mlockall(), the advice would be refused */
    madvise(pages, length, MADV_REMOVE);
}

static size_t extent_of(const struct onward_segment_name *name)
{
    return ow_whole_pages(name->length + OW_CACHE_LINE);
}

static _Atomic uint64_t *counter_of(const struct onward_segment *segment)
{
    return (_Atomic uint64_t *)(void *)((char *)segment->base + extent_of(&segment->name)) - 1;
}

static int map(struct onward_segment *segment)
{
    segment->base = mmap(NULL, extent_of(&segment->name), PROT_READ | PROT_WRITE, MAP_SHARED,
                         ow_host.fd, (off_t)segment->name.offset);
    return segment->base != MAP_FAILED ? ONWARD_OK
                                       : onward_fail_errno("cannot map %ju bytes of shared memory",
                                                           (uintmax_t)segment->name.length);
}

/* A hole reads as 0. Punching it once more waits for the rank that may still be doing so. */
static bool has_ended(const struct range *range)
{
    uint64_t counter = 1;
    off_t start = (off_t)range->name.offset, extent = (off_t)extent_of(&range->name);
    return range->abandoned &&
           pread(ow_host.fd, &counter, sizeof counter, start + extent - (off_t)sizeof counter) >
               0 &&
           counter == 0 &&
           fallocate(ow_host.fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, start, extent) == 0;
}

/* Puts a range in the first gap that fits. */
static bool place(struct range *added)
{
    struct onward_list *before = &ranges;
    uint64_t offset = ow_host.start, extent = extent_of(&added->name);
    ONWARD_LIST_EACH (node, &ranges) {
        struct range *range = ONWARD_CONTAINER(node, struct range, node);
        if (has_ended(range)) {
            onward_list_remove(node);
            free(range);
        } else if (range->name.offset - offset >= extent) {
            before = node;
            break;
        } else {
            offset = range->name.offset + extent_of(&range->name);
        }
    }
    if (ow_host.end - offset < extent)
        return false;
    added->name.offset = offset;
    added->name.serial = ++last_serial << COUNT_BITS;
    onward_list_append(before, &added->node);
    return true;
}

static void abandon(const struct onward_segment_name *name)
{
    if (name->file != ow_host.file || name->offset < ow_host.start || name->offset >= ow_host.end)
        return;
    pthread_mutex_lock(&lock);
    ONWARD_LIST_EACH (node, &ranges) {
        struct range *range = ONWARD_CONTAINER(node, struct range, node);
        range->abandoned |= range->name.serial == name->serial;
    }
    pthread_mutex_unlock(&lock);
}

int onward_segment_create(size_t length, struct onward_segment *segment)
{
    if (!ow_host.file)
        return ow_fail_unshared();
    struct range *range = malloc(sizeof *range);
    if (!range)
        return onward_fail_errno("cannot make shared memory");
    *range = (struct range){.name = {.file = ow_host.file, .length = length}};
    pthread_mutex_lock(&lock);
    bool placed = length < ow_host.end - ow_host.start && place(range);
    pthread_mutex_unlock(&lock);
    if (!placed) {
        free(range);
        return onward_fail(ONWARD_ERR_MEMORY,
                           "no room for %zu more bytes in this rank's %ju KiB of shared memory, "
                           "which is its part of one file; if `ulimit -f` is set, raise it",
                           length, (uintmax_t)(ow_host.end - ow_host.start) >> 10);
    }
    struct onward_segment made = {.name = range->name};
    int status = map(&made);
    if (status != ONWARD_OK) {
        abandon(&made.name);
        return status;
    }
    atomic_store(counter_of(&made), made.name.serial + 1);
    *segment = made;
    return ONWARD_OK;
}

static bool count_in(const struct onward_segment *segment)
{
    uint64_t counter = atomic_load(counter_of(segment)), serial = segment->name.serial;
    while (counter > serial && (counter - serial) >> COUNT_BITS == 0)
        if (atomic_compare_exchange_weak(counter_of(segment), &counter, counter + 1))
            return true;
    return false;
}

int onward_segment_map(const struct onward_segment_name *name, struct onward_segment *segment)
{
    if (!onward_segment_reachable(name))
        return onward_fail(ONWARD_ERR_UNREACHABLE,
                           "the segment was made by a rank that shares no memory with this one");
    struct onward_segment mapped = {.name = *name};
    /* Beyond the end of the file, an access would be a SIGBUS. */
    uint64_t size = (uint64_t)lseek(ow_host.fd, 0, SEEK_END);
    if (name->length < size && name->offset < size && extent_of(name) <= size - name->offset) {
        int status = map(&mapped);
        if (status != ONWARD_OK)
            return status;
        if (count_in(&mapped)) {
            *segment = mapped;
            return ONWARD_OK;
        }
        munmap(mapped.base, extent_of(name));
    }
    return onward_fail(ONWARD_ERR_NOT_FOUND, "the shared segment has ended, or never was");
}

void onward_segment_unmap(struct onward_segment *segment)
{
    if (!segment->base)
        return;
    bool last =
        !ow_host.forked && atomic_fetch_sub(counter_of(segment), 1) == segment->name.serial + 1;
    if (last)
        ow_discard(segment->base, extent_of(&segment->name));
    munmap(segment->base, extent_of(&segment->name));
    abandon(&segment->name);
    *segment = (struct onward_segment){0};
}

bool onward_segment_reachable(const struct onward_segment_name *name)
{
    return name->file && name->file == ow_host.file;
}

void ow_segments_forget(void)
{
    while (!onward_list_empty(&ranges))
        free(ONWARD_CONTAINER(onward_list_pop(&ranges), struct range, node));
}
