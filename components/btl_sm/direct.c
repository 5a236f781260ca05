/* Copies straight between a transfer's two buffers. */
#include "sm.h"

static void deny(struct link *link)
{
    link->denied = true;
    if (link->endpoint->setup->verbose)
        onward_log("btl: sm will use the ring alone: %s", onward_last_error());
}

bool sm_kernel_copies(struct link *link)
{
    if (!link->denied && !onward_kernel_reaches(link->peer))
        deny(link);
    return !link->denied;
}

/* Mapping costs far more than a copy, so the latest segments stay mapped. That keeps no memory from
 * being freed. */
static const struct onward_segment *mapping_of(struct transfers *transfers,
                                               const struct onward_segment_name *name)
{
    for (size_t i = 0; i < MAPPINGS; i++)
        if (transfers->mappings[i].base &&
            memcmp(&transfers->mappings[i].name, name, sizeof *name) == 0)
            return &transfers->mappings[i];
    struct onward_segment *mapping = &transfers->mappings[transfers->next_mapping++ % MAPPINGS];
    onward_segment_unmap(mapping);
    return onward_segment_map(name, mapping) == ONWARD_OK ? mapping : NULL;
}

static char *map_buffer(struct link *link, struct location location, size_t length)
{
    if (location.offset > location.name.length || length > location.name.length - location.offset)
        return NULL;
    const struct onward_segment *mapping = mapping_of(&link->endpoint->transfers, &location.name);
    return mapping ? (char *)mapping->base + location.offset : NULL;
}

void sm_store(const struct onward_bulk *bulk, size_t offset, const void *piece, size_t length)
{
    if (bulk->unpack_to)
        bulk->unpack_to->layout->unpack(bulk->unpack_to, offset, piece, length);
    else
        onward_copy_long((char *)bulk->data + offset, piece, length);
}

bool sm_copy_directly(struct link *link, const struct onward_bulk *bulk,
                      const struct location *shared, size_t offset, size_t length, bool pull)
{
    char *theirs = shared ? map_buffer(link, *shared, bulk->length) : NULL;
    if (theirs && pull)
        sm_store(bulk, offset, theirs + offset, length);
    else if (theirs)
        onward_copy_long(theirs + offset, (char *)bulk->data + offset, length);
    if (theirs || link->denied || bulk->unpack_to)
        return theirs != NULL;
    char *mine = (char *)bulk->data + offset;
    int status = pull ? onward_kernel_read(link->peer, mine, bulk->remote + offset, length)
                      : onward_kernel_write(link->peer, bulk->remote + offset, mine, length);
    if (status != ONWARD_OK)
        deny(link);
    return status == ONWARD_OK;
}

void sm_unmap_buffers(struct endpoint *endpoint)
{
    for (size_t i = 0; i < MAPPINGS; i++)
        onward_segment_unmap(&endpoint->transfers.mappings[i]);
}
