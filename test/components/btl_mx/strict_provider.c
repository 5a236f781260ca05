/* A libfabric provider, `strict`, that asks of its user what hardware providers do, and aborts if
 * it does not get it: room in each context, registered memory, regions bound to the endpoint and
 * enabled, keys that differ. The data moves by tcp;ofi_rxm, on loopback.
 *
 * Like the cache of `verbs`, it registers only memory that can be written.
 *
 * In the environment:
 *     STRICT_REGION_LIMIT  it registers no more bytes than this in one region;
 *     STRICT_RXM           it owns to being ofi_rxm, and so to needing locked memory;
 *     STRICT_NICS          it has two devices, nic0 and nic1;
 *     STRICT_UNPLUGGED     the device of this name never gets a send out, and says so if it
 *                          is one of those two. */
#include <errno.h>
#include <rdma/fi_tagged.h>
#include <rdma/providers/fi_prov.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#define INNER "tcp;ofi_rxm"
#define MODES (FI_CONTEXT | FI_CONTEXT2)
#define MR_MODES (FI_MR_LOCAL | FI_MR_ALLOCATED | FI_MR_ENDPOINT)

struct region {
    struct fid_mr mr;
    const char *start, *end;
    uint64_t access;
    struct fid *endpoint;
    bool enabled;
};

/* The inner provider's tables, and copies with some of our functions in them. */
static struct fi_ops_fabric inner_fabric, fabric_ops;
static struct fi_ops_domain inner_domain, domain_ops;
static struct fi_ops inner_domain_fid, domain_fid;
static struct fi_ops_cq inner_queue, queue_ops;
static struct fi_ops_tagged inner_tagged, tagged_ops;
static int domains, regions;
static bool unplugged; /* the latest domain is */

static void demand(bool holds, const char *what)
{
    if (holds)
        return;
    fprintf(stderr, "the strict provider demands %s\n", what);
    abort();
}

static int region_close(struct fid *fid)
{
    ((struct region *)fid)->enabled = false;
    regions--;
    free(fid);
    return 0;
}

static int region_bind(struct fid *fid, struct fid *to, uint64_t flags)
{
    demand(to->fclass == FI_CLASS_EP && !flags, "that a region be bound to an endpoint");
    ((struct region *)fid)->endpoint = to;
    return 0;
}

static int region_control(struct fid *fid, int command, void *argument)
{
    struct region *region = (struct region *)fid;
    demand(command == FI_ENABLE && !argument && region->endpoint, "binding before enabling");
    region->enabled = true;
    return 0;
}

static int region_open(struct fid *domain, const void *data, size_t length, uint64_t access,
                       uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **result,
                       void *context)
{
    static struct fi_ops ops = {sizeof ops, region_close, region_bind, region_control};
    static struct fid *last_domain;
    static uint64_t last_key;
    demand(!offset && !flags, "no offset and no flags");
    demand(!regions || domain != last_domain || key != last_key, "a new key");
    struct iovec first = {(void *)data, 1};
    if (process_vm_writev(getpid(), &first, 1, &first, 1, 0) < 0 && errno == EFAULT)
        return -FI_EFAULT;
    const char *limit = getenv("STRICT_REGION_LIMIT");
    struct region *region =
        limit && length > strtoul(limit, NULL, 10) ? NULL : malloc(sizeof *region);
    if (!region)
        return -FI_ENOMEM;
    *region = (struct region){
        {{FI_CLASS_MR, context, &ops}, region, key}, data, (const char *)data + length, access};
    last_domain = domain;
    last_key = key;
    regions++;
    *result = &region->mr;
    return 0;
}

/* Fills the whole context, as its owner for now. */
static void take(struct fid_ep *endpoint, const char *data, size_t length, struct region *region,
                 uint64_t access, struct fi_context2 *context)
{
    demand(region && region->enabled && region->endpoint == &endpoint->fid, "an enabled region");
    demand(region->start <= data && data + length <= region->end, "a region around the buffer");
    demand(region->access & access, "the right access");
    for (size_t i = 0; i < 8; i++)
        context->internal[i] = region;
}

static ssize_t tagged_send(struct fid_ep *endpoint, const void *data, size_t length, void *region,
                           fi_addr_t to, uint64_t tag, void *context)
{
    demand(tag >> 48 == 0, "tags of 48 bits");
    take(endpoint, data, length, region, FI_SEND, context);
    if (unplugged)
        return getenv("STRICT_NICS") ? -FI_EHOSTUNREACH : -FI_EAGAIN;
    return inner_tagged.send(endpoint, data, length, NULL, to, tag, context);
}

static ssize_t tagged_receive(struct fid_ep *endpoint, void *data, size_t length, void *region,
                              fi_addr_t from, uint64_t tag, uint64_t ignore, void *context)
{
    demand((tag | ignore) >> 48 == 0, "tags of 48 bits");
    take(endpoint, data, length, region, FI_RECV, context);
    return inner_tagged.recv(endpoint, data, length, NULL, from, tag, ignore, context);
}

static ssize_t queue_read(struct fid_cq *queue, void *entries, size_t most)
{
    ssize_t count = inner_queue.read(queue, entries, most);
    for (ssize_t i = 0; i < count; i++) {
        struct fi_context2 *context = ((struct fi_cq_tagged_entry *)entries)[i].op_context;
        for (size_t word = 1; word < 8; word++)
            demand(context->internal[word] == context->internal[0], "an untouched context");
        demand(((struct region *)context->internal[0])->enabled, "a region until completion");
    }
    return count;
}

static int queue_open(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **queue,
                      void *context)
{
    int code = inner_domain.cq_open(domain, attr, queue, context);
    if (code == 0) {
        queue_ops = inner_queue = *(*queue)->ops;
        queue_ops.read = queue_read;
        (*queue)->ops = &queue_ops;
    }
    return code;
}

static struct fi_info *ask_inner(uint32_t version)
{
    struct fi_info *hints = fi_allocinfo(), *info = NULL;
    hints->caps = FI_TAGGED;
    hints->ep_attr->type = FI_EP_RDM;
    hints->fabric_attr->prov_name = strdup(INNER);
    demand(fi_getinfo(version, "127.0.0.1", NULL, FI_SOURCE, hints, &info) == 0, INNER);
    fi_freeinfo(hints);
    fi_freeinfo(info->next);
    info->next = NULL;
    return info;
}

static int endpoint_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **endpoint,
                         void *context)
{
    struct fi_info *inner = ask_inner(info->fabric_attr->api_version);
    int code = inner_domain.endpoint(domain, inner, endpoint, context);
    fi_freeinfo(inner);
    if (code == 0) {
        tagged_ops = inner_tagged = *(*endpoint)->tagged;
        tagged_ops.send = tagged_send;
        tagged_ops.recv = tagged_receive;
        (*endpoint)->tagged = &tagged_ops;
    }
    return code;
}

static int domain_close(struct fid *fid)
{
    demand(--domains || !regions, "that all regions be closed");
    int code = inner_domain_fid.close(fid);
    demand(code == 0, "that the domain be closed after all that is in it");
    return code;
}

static int domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **domain,
                       void *context)
{
    static struct fi_ops_mr region_ops = {sizeof region_ops, region_open};
    struct fi_info *inner = ask_inner(info->fabric_attr->api_version);
    int code = inner_fabric.domain(fabric, inner, domain, context);
    fi_freeinfo(inner);
    if (code == 0) {
        domain_ops = inner_domain = *(*domain)->ops;
        domain_ops.cq_open = queue_open;
        domain_ops.endpoint = endpoint_open;
        domain_fid = inner_domain_fid = *(*domain)->fid.ops;
        domain_fid.close = domain_close;
        (*domain)->ops = &domain_ops;
        (*domain)->fid.ops = &domain_fid;
        (*domain)->mr = &region_ops;
        domains++;
        const char *name = getenv("STRICT_UNPLUGGED");
        unplugged = name && strcmp(name, info->domain_attr->name) == 0;
    }
    return code;
}

static int fabric_open(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context)
{
    struct fi_info *inner = ask_inner(attr->api_version);
    int code = fi_fabric(inner->fabric_attr, fabric, context);
    fi_freeinfo(inner);
    if (code == 0) {
        fabric_ops = inner_fabric = *(*fabric)->ops;
        fabric_ops.domain = domain_open;
        (*fabric)->ops = &fabric_ops;
    }
    return code;
}

static int offer(uint32_t version, const char *node, const char *service, uint64_t flags,
                 const struct fi_info *hints, struct fi_info **result)
{
    if (node || service || flags || !hints || hints->ep_attr->type != FI_EP_RDM ||
        (hints->mode & MODES) != MODES || (hints->domain_attr->mr_mode & MR_MODES) != MR_MODES)
        return -FI_ENODATA;
    struct fi_info *info = *result = ask_inner(version);
    info->mode = MODES;
    if (!getenv("STRICT_RXM"))
        info->ep_attr->protocol = FI_PROTO_UNSPEC;
    info->domain_attr->mr_mode = MR_MODES;
    free(info->fabric_attr->prov_name); /* libfabric puts ours there */
    info->fabric_attr->prov_name = NULL;
    if (getenv("STRICT_NICS")) {
        info->next = fi_dupinfo(info);
        for (int i = 0; i < 2; i++, info = info->next) {
            free(info->domain_attr->name);
            info->domain_attr->name = strdup(i ? "nic1" : "nic0");
        }
    }
    return 0;
}

__attribute__((visibility("default"))) struct fi_provider *fi_prov_ini(void);
struct fi_provider *fi_prov_ini(void)
{
    static struct fi_provider provider = {
        .version = FI_VERSION(1, 0),
        .fi_version = FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION),
        .name = "strict",
        .getinfo = offer,
        .fabric = fabric_open,
    };
    return &provider;
}
