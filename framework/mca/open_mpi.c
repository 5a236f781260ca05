/* Open MPI's settings, as job scripts and sites' environments have them. Those whose meaning is
 * plain carry over. The others are told from a misspelling of ours by their names. */
#include "mca/internal.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LIST(...) ((const char *const[]){__VA_ARGS__, NULL})

static bool matches(const char *name, const char *const *patterns)
{
    for (; *patterns; patterns++)
        if (fnmatch(*patterns, name, 0) == 0)
            return true;
    return false;
}

static bool is_under_any(const char *name, const char *const *prefixes)
{
    for (; *prefixes; prefixes++)
        if (ow_name_under(name, *prefixes))
            return true;
    return false;
}

bool ow_open_mpi_carries(const char *name)
{
    return matches(name, LIST("btl", "btl_tcp_if_include", "btl_tcp_if_exclude"));
}

const char *ow_open_mpi_component(const char *framework, const char *name)
{
    if (strcmp(framework, "btl") == 0 && strcmp(name, "vader") == 0)
        return "sm";
    if (strcmp(framework, "btl") == 0)
        return matches(name, LIST("ofi", "openib", "portals4", "smcuda", "uct", "ugni", "usnic"))
                   ? ""
                   : NULL;
    if (strcmp(framework, "coll") == 0)
        return matches(name, LIST("accelerator", "adapt", "cuda", "fca", "ftagree", "han", "hcoll",
                                  "inter", "libnbc", "ml", "monitoring", "portals4", "self", "sm",
                                  "sync", "tuned", "ucc", "xhc"))
                   ? ""
                   : NULL;
    return NULL;
}

/* Whether the name lies under one of its components, as btl_vader_eager_limit does. */
static bool is_of_a_component(const char *name)
{
    char framework[OW_NAME_MAX], component[OW_NAME_MAX];
    return sscanf(name, "%255[^_]_%255[^_]", framework, component) == 2 &&
           strcmp(component, "sm") != 0 && strcmp(component, "self") != 0 &&
           ow_open_mpi_component(framework, component);
}

static bool is_of_the_library(const char *name)
{
    return is_of_a_component(name) ||
           is_under_any(name,
                        LIST("accelerator", "bml", "fbtl", "fcoll", "fs", "io", "memory", "mpi",
                             "mpool", "mtl", "ompi", "op", "opal", "osc", "part", "patcher", "pml",
                             "rcache", "sharedfp", "smsc", "threads", "topo", "vprotocol")) ||
           matches(name,
                   LIST("btl_base_warn_component_unused", "btl_base_??clude", "btl_*_eager_limit",
                        "btl_*_max_send_size", "btl_*_exclusivity", "btl_*_free_list_*",
                        "btl_*_flags", "btl_*_rdma_pipeline_*", "btl_*_bandwidth", "btl_*_latency",
                        "btl_sm_backing_directory", "btl_sm_single_copy_mechanism",
                        "btl_sm_use_knem", "btl_sm_fbox_*", "btl_tcp_port_*_v[46]", "btl_tcp_links",
                        "btl_tcp_???buf", "btl_tcp_disable_family", "btl_tcp_progress_thread",
                        "btl_tcp_use_nagle", "coll_basic_crossover",
                        "mca_*component_show_load_errors", "mca_base_env_list",
                        "mca_base_param_files"));
}

static bool is_of_the_launcher(const char *name)
{
    return is_under_any(name, LIST("ess", "gds", "grpcomm", "hwloc", "iof", "odls", "oob", "orte",
                                   "plm", "pmix", "prte", "psec", "ras", "rmaps", "routed", "rtc",
                                   "schizo", "shmem"));
}

/* It asks for what Onward does anyway, or rules out what Onward lacks. */
static bool is_met(const char *name, const char *value)
{
    return (strcmp(name, "pml") == 0 && strcmp(value, "ob1") == 0) ||
           (!strchr(name, '_') && *value == '^') ||
           matches(name, LIST("*_oversubscribe", "plm_slurm_args"));
}

enum ow_origin ow_open_mpi_origin(const struct ow_setting *setting)
{
    const char *name = setting->name;
    bool variable = strncmp(name, OW_OPEN_MPI_PREFIX, strlen(OW_OPEN_MPI_PREFIX)) == 0;
    name += variable ? strlen(OW_OPEN_MPI_PREFIX) : 0;
    bool library = is_of_the_library(name);
    if (!variable && !library && !is_of_the_launcher(name))
        return OW_NOT_OPEN_MPI;
    /* Open MPI's mpirun has obeyed those that are its own, and sets many more. */
    bool under_mpirun = getenv("OMPI_COMM_WORLD_SIZE");
    return is_met(name, setting->value) || (!library && under_mpirun) ? OW_OPEN_MPI_MET
                                                                      : OW_OPEN_MPI_UNMET;
}
