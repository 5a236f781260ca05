/* Choosing among a host's NICs, by where hwloc finds them. */
#include "provider.h"

#include <hwloc.h>
#include <onward/topology.h>
#include <string.h>

enum { NICS_MAX = 64 };

/* A domain's name may be its device's with a suffix, as in mlx5_0-xrc. */
static const char *device_of(const struct fi_info *info)
{
    const struct fi_device_attr *device = info->nic ? info->nic->device_attr : NULL;
    return device && device->name ? device->name : info->domain_attr->name;
}

/* A slow port for management, say, is no stand-in for the first one, however near. */
static bool is_equal(const struct fi_info *a, const struct fi_info *b)
{
    const struct fi_link_attr *one = a->nic ? a->nic->link_attr : NULL;
    const struct fi_link_attr *other = b->nic ? b->nic->link_attr : NULL;
    if (one && other && (one->speed != other->speed || one->state != other->state))
        return false;
    return strcmp(a->fabric_attr->prov_name, b->fabric_attr->prov_name) == 0 &&
           strcmp(a->fabric_attr->name, b->fabric_attr->name) == 0 &&
           a->addr_format == b->addr_format && a->ep_attr->protocol == b->ep_attr->protocol;
}

/* Keeps the first offer of each device. */
static int list_equals(const struct fi_info *first, const struct fi_info **nics)
{
    int count = 0;
    for (const struct fi_info *offer = first; offer && count < NICS_MAX; offer = offer->next) {
        bool skip = !is_equal(first, offer);
        for (int i = 0; i < count && !skip; i++)
            skip = strcmp(device_of(nics[i]), device_of(offer)) == 0;
        if (!skip)
            nics[count++] = offer;
    }
    return count;
}

static hwloc_obj_t find_device(hwloc_topology_t topology, const struct fi_info *info)
{
    const struct fi_bus_attr *bus = info->nic ? info->nic->bus_attr : NULL;
    if (bus && bus->bus_type == FI_BUS_PCI)
        return hwloc_get_pcidev_by_busid(topology, bus->attr.pci.domain_id, bus->attr.pci.bus_id,
                                         bus->attr.pci.device_id, bus->attr.pci.function_id);
    hwloc_obj_t device = NULL;
    do
        device = hwloc_get_next_osdev(topology, device);
    while (device && strcmp(device->name, device_of(info)) != 0);
    return device;
}

/* The depth of the lowest object that holds both the NIC and one of the CPUs; -1 if unknown. */
static int nearness(hwloc_topology_t topology, const struct fi_info *info,
                    hwloc_const_cpuset_t cpus)
{
    hwloc_obj_t object = find_device(topology, info);
    while (object && !(object->cpuset && hwloc_bitmap_intersects(object->cpuset, cpus)))
        object = object->parent;
    return object ? object->depth : -1;
}

/* Moves the nearest NICs to the front, and returns how many they are; 0 if hwloc knows none. */
static int keep_nearest(hwloc_topology_t topology, const struct fi_info **nics, int count)
{
    struct onward_cpus mine;
    hwloc_cpuset_t cpus = hwloc_bitmap_alloc();
    int kept = 0;
    if (cpus && onward_cpus_get(&mine) == ONWARD_OK &&
        hwloc_bitmap_from_ulongs(cpus, sizeof mine / sizeof *mine.words, mine.words) == 0) {
        for (int i = 0, best = 0; i < count; i++) {
            int depth = nearness(topology, nics[i], cpus);
            if (depth < best)
                continue;
            kept = depth > best ? 0 : kept;
            nics[kept++] = nics[i];
            best = depth;
        }
    }
    hwloc_bitmap_free(cpus);
    return kept;
}

const struct fi_info *provider_nearest(const struct fi_info *first, int local_rank)
{
    const struct fi_info *nics[NICS_MAX];
    int count = list_equals(first, nics);
    hwloc_topology_t topology;
    if (count < 2 || hwloc_topology_init(&topology) != 0)
        return first;
    hwloc_topology_set_io_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
    /* That backend would move this thread from CPU to CPU, and knows nothing of devices. */
    hwloc_topology_set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
    count = hwloc_topology_load(topology) == 0 ? keep_nearest(topology, nics, count) : 0;
    hwloc_topology_destroy(topology);
    return count ? nics[local_rank % count] : first;
}
