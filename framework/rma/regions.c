/* The memory attached to a dynamic window: a sorted array for each rank. An origin that reaches the
 * rank by kernel copies keeps a copy of it, and reads it again when its version has changed. */
#include "rma/window.h"

#include <inttypes.h>
#include <stdlib.h>

/* How many regions start at or before `address`. */
static size_t count_up_to(const struct ow_regions *regions, uint64_t address)
{
    size_t low = 0, high = regions->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (regions->list[middle].offset <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static uint64_t end_of(const struct ow_range *region)
{
    return region->offset + region->length;
}

/* A range may run on from one region into the next. */
static bool hold(const struct ow_regions *regions, struct ow_range range)
{
    uint64_t covered = range.offset;
    size_t next = count_up_to(regions, range.offset);
    if (next == 0 || end_of(&range) < range.offset)
        return false;
    for (next--; next < regions->count && regions->list[next].offset <= covered; next++)
        if ((covered = OW_MAX(covered, end_of(&regions->list[next]))) >= end_of(&range))
            return true;
    return false;
}

bool ow_regions_hold(const struct ow_regions *regions, const struct onward_extent *extent)
{
    struct ow_range range;
    if (!ow_range_of(extent, &range))
        return false;
    if (hold(regions, range))
        return true;
    for (uint64_t run = 0; run < extent->count; run++)
        if (!hold(regions, (struct ow_range){ow_run_offset(extent, run), extent->length}))
            return false;
    return true;
}

static int reserve(struct ow_regions *regions, size_t count)
{
    if (count <= regions->capacity)
        return ONWARD_OK;
    struct ow_range *list = reallocarray(regions->list, 2 * count, sizeof *list);
    if (!list)
        return onward_fail_errno("cannot list the memory attached to a window");
    regions->list = list;
    regions->capacity = 2 * count;
    return ONWARD_OK;
}

int ow_regions_refresh(struct ow_member *member)
{
    struct ow_regions *copy = &member->regions;
    struct ow_control *control = member->control;
    if (control->regions.version == copy->version)
        return ONWARD_OK;
    ow_guard_take(&control->regions.guard);
    size_t count = control->regions.count;
    int status = reserve(copy, count);
    if (status == ONWARD_OK && count > 0)
        status = onward_kernel_read(member->job_rank, copy->list, control->regions.address,
                                    count * sizeof *copy->list);
    copy->count = status == ONWARD_OK ? count : 0;
    if (status == ONWARD_OK)
        copy->version = control->regions.version;
    ow_guard_drop(&control->regions.guard);
    return status;
}

static int add(struct ow_regions *regions, struct ow_range added)
{
    if (added.length == 0) {
        regions->empty++;
        return ONWARD_OK;
    }
    size_t at = count_up_to(regions, added.offset);
    bool after = at > 0 && end_of(&regions->list[at - 1]) > added.offset;
    bool before = at < regions->count && regions->list[at].offset < end_of(&added);
    if (after || before || end_of(&added) < added.offset)
        return onward_fail(ONWARD_ERR_RANGE,
                           "the %" PRIu64 " bytes at %#" PRIx64
                           " overlap memory that is attached to the window: detach that first",
                           added.length, added.offset);
    int status = reserve(regions, regions->count + 1);
    if (status != ONWARD_OK)
        return status;
    memmove(regions->list + at + 1, regions->list + at, (regions->count++ - at) * sizeof added);
    regions->list[at] = added;
    return ONWARD_OK;
}

static int take_out(struct ow_regions *regions, struct ow_range taken)
{
    size_t next = count_up_to(regions, taken.offset);
    bool listed = next > 0 && regions->list[next - 1].offset == taken.offset;
    if (!listed && regions->empty > 0) {
        regions->empty--;
        return ONWARD_OK;
    }
    if (!listed)
        return onward_fail(ONWARD_ERR_RANGE,
                           "no memory was attached to the window at %#" PRIx64
                           ": give the address that it was attached with",
                           taken.offset);
    memmove(regions->list + next - 1, regions->list + next,
            (regions->count-- - next) * sizeof taken);
    return ONWARD_OK;
}

static int change(onward_window *window, int (*edit)(struct ow_regions *, struct ow_range),
                  const void *base, size_t length)
{
    if (!window->dynamic)
        return onward_fail(ONWARD_ERR_STATE, "only a dynamic window has memory attached");
    struct ow_regions *regions = &window->self->regions;
    struct ow_control *control = window->self->control;
    ow_enter(window->context);
    ow_guard_take(&control->regions.guard);
    int status = edit(regions, (struct ow_range){(uintptr_t)base, length});
    control->regions.address = (uintptr_t)regions->list;
    control->regions.count = regions->count;
    regions->version = ++control->regions.version;
    ow_guard_drop(&control->regions.guard);
    ow_unlock(window->context);
    return status;
}

int onward_window_attach(onward_window *window, void *base, size_t length)
{
    return change(window, add, base, length);
}

int onward_window_detach(onward_window *window, const void *base)
{
    return change(window, take_out, base, 0);
}
