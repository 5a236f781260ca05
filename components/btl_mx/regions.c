/* Registered memory. A transfer registers its whole buffer once, before it starts. If that fails, a
 * receive, put or get goes as fragments. A send is already awaited in pieces, so each is copied to
 * a bounce buffer. One of those is set aside at the start, and a piece that holds it waits for
 * nothing but the peer's polling: so running out of lockable memory only slows a job down. */
#include "engine.h"

#include <stdlib.h>

int region_add(struct engine *engine, void *data, size_t length, enum nic_access access,
               struct region **result)
{
    *result = NULL;
    if (access != NIC_REMOTE && !engine->nic->needs_regions)
        return ONWARD_OK;
    struct region *region = malloc(sizeof *region);
    if (!region)
        return onward_fail_errno("registering memory");
    *region = (struct region){.nic = {data, length, access}, .users = 1};
    int status = engine->driver->add_region(engine->nic, &region->nic);
    if (status != ONWARD_OK) {
        free(region);
        return status;
    }
    onward_list_append(&engine->regions, &region->node);
    *result = region;
    return ONWARD_OK;
}

struct region *region_hold(struct region *region)
{
    if (region)
        region->users++;
    return region;
}

static void remove_region(struct engine *engine, struct region *region)
{
    if (engine->nic)
        engine->driver->remove_region(engine->nic, &region->nic);
    onward_list_remove(&region->node);
    if (region->owns_data)
        free(region->nic.data);
    free(region);
}

void region_release(struct engine *engine, struct region *region)
{
    if (region && --region->users == 0)
        remove_region(engine, region);
}

static int add_bounce(struct engine *engine, size_t length, enum nic_access access,
                      struct region **result)
{
    void *data = malloc(length);
    if (!data)
        return onward_fail_errno("allocating a bounce buffer");
    int status = region_add(engine, data, length, access, result);
    if (*result)
        (*result)->owns_data = true;
    else
        free(data);
    return status;
}

int regions_start(struct engine *engine)
{
    return engine->nic->needs_regions
               ? add_bounce(engine, (size_t)settings.piece_size, NIC_OWN, &engine->bounce)
               : ONWARD_OK;
}

bool region_bounce(struct engine *engine, struct op *piece)
{
    if (engine->bounce->users == 1)
        piece->region = region_hold(engine->bounce);
    else
        add_bounce(engine, piece->length, NIC_SOURCE, &piece->region);
    if (!piece->region)
        return false;
    piece->nic.region = &piece->region->nic;
    piece->nic.data = memcpy(piece->region->nic.data, piece->nic.data, piece->length);
    return true;
}

void regions_free(struct engine *engine)
{
    ONWARD_LIST_EACH (node, &engine->regions)
        remove_region(engine, ONWARD_CONTAINER(node, struct region, node));
}
