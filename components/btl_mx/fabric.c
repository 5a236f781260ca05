/* The libfabric driver: one reliable, unconnected endpoint, with one completion queue. */
#include "inherit.h"
#include "memlock.h"
#include "provider.h"

#include <pthread.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

_Static_assert(sizeof((struct nic_op *)0)->context >= sizeof(struct fi_context2), "FI_CONTEXT2");

enum { BATCH = 32 };

/* What ofi_rxm registers for itself, with its default sizes: a pool for each direction, and more
 * receive buffers for each connection. */
enum {
    RXM_BUFFER = 17 << 10,
    RXM_POOLS = 2 * 1024 * RXM_BUFFER,
    RXM_CONNECTION = 128 * RXM_BUFFER
};

struct fabric {
    struct nic nic;
    struct fi_info *info;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_wait *wait_set; /* only where fi_trywait() is of no use */
    struct fid_cq *queue;
    struct fid_av *vector;
    struct fid_ep *endpoint;
    fi_addr_t *peers;
    bool complained;
    /* In libfabric 1.17, `shm` matches an unexpected message under the mask of some earlier
     * receive. So there no receive has a mask, and a tag that would need one travels as completion
     * data. */
    bool tags_as_data;
    struct onward_list regions;
    size_t lock_limit, lock_reserved;
    uint64_t next_key; /* starts at random, so that no stranger can name an exposed region */
};

static int fail(const struct fabric *self, const char *call, ssize_t code)
{
    return onward_fail(code == -FI_ENOMEM ? ONWARD_ERR_MEMORY : ONWARD_ERR_SYSTEM,
                       "libfabric's %s on %s: %s: %s%s", self->nic.name, self->nic.device, call,
                       libfabric.strerror((int)-code),
                       code == -FI_EMFILE ? "; raise the limit with `ulimit -n`" : "");
}

static bool asks_for(const struct fabric *self, int mr_mode)
{
    return self->info->domain_attr->mr_mode & mr_mode;
}

/* Memory registration */

/* What a region counts against the share of users' buffers. */
static size_t charge(const struct nic_region *region)
{
    return region->access == NIC_OWN ? 0 : region->length + 2 * (size_t)getpagesize();
}

static int fabric_add_region(struct nic *nic, struct nic_region *region)
{
    static const uint64_t flags[] = {[NIC_OWN] = FI_SEND | FI_RECV,
                                     [NIC_SOURCE] = FI_SEND | FI_WRITE,
                                     [NIC_SINK] = FI_RECV | FI_READ,
                                     [NIC_REMOTE] = FI_REMOTE_READ | FI_REMOTE_WRITE};
    struct fabric *self = (struct fabric *)nic;
    int status = memlock_take(self->lock_limit, MEMLOCK_BUFFERS, charge(region));
    if (status != ONWARD_OK)
        return status;
    struct fid_mr *handle = NULL;
    size_t key_size = self->info->domain_attr->mr_key_size;
    uint64_t key =
        self->next_key++ & (key_size < 8 ? (UINT64_C(1) << 8 * key_size) - 1 : UINT64_MAX);
    int code = fi_mr_reg(self->domain, region->data, region->length, flags[region->access], 0, key,
                         0, &handle, NULL);
    if (code == 0 && asks_for(self, FI_MR_ENDPOINT)) {
        code = fi_mr_bind(handle, &self->endpoint->fid, 0);
        if (code == 0)
            code = fi_mr_enable(handle);
        if (code != 0)
            fi_close(&handle->fid);
    }
    if (code != 0) {
        memlock_return(MEMLOCK_BUFFERS, charge(region));
        return fail(self, "registering memory (see `ulimit -l`)", code);
    }
    region->handle = handle;
    region->remote = asks_for(self, FI_MR_VIRT_ADDR) ? (uintptr_t)region->data : 0;
    region->key = fi_mr_key(handle);
    onward_list_append(&self->regions, &region->node);
    return ONWARD_OK;
}

static void fabric_remove_region(struct nic *nic, struct nic_region *region)
{
    (void)nic;
    fi_close(region->handle);
    memlock_return(MEMLOCK_BUFFERS, charge(region));
    onward_list_remove(&region->node);
}

static void *descriptor_of(const struct nic_op *op)
{
    return op->region ? fi_mr_desc(op->region->handle) : NULL;
}

static int reserve_locked_memory(struct fabric *self, const struct nic_request *request)
{
    self->lock_limit = SIZE_MAX;
    if (!self->nic.needs_regions || self->info->ep_attr->protocol != FI_PROTO_RXM)
        return ONWARD_OK;
    self->lock_limit = memlock_limit();
    size_t length = request->own_length + RXM_POOLS + (size_t)request->size * RXM_CONNECTION;
    int status = memlock_take(self->lock_limit, MEMLOCK_ENDPOINTS, length);
    self->lock_reserved = status == ONWARD_OK ? length : 0;
    return status;
}

/* Operations */

static int posted(struct fabric *self, const char *call, ssize_t code)
{
    return code == 0 ? ONWARD_OK : code == -FI_EAGAIN ? ONWARD_AGAIN : fail(self, call, code);
}

static int fabric_send(struct nic *nic, int peer, struct nic_op *op)
{
    struct fabric *self = (struct fabric *)nic;
    void *descriptor = descriptor_of(op);
    fi_addr_t to = self->peers[peer];
    return posted(
        self, "sending",
        self->tags_as_data && !(op->tag & NIC_TAG_EXACT)
            ? fi_tsenddata(self->endpoint, op->data, op->length, descriptor, op->tag, to, 0, op)
            : fi_tsend(self->endpoint, op->data, op->length, descriptor, to, op->tag, op));
}

static int fabric_receive(struct nic *nic, struct nic_op *op, uint64_t mask)
{
    struct fabric *self = (struct fabric *)nic;
    ssize_t code = fi_trecv(self->endpoint, op->data, op->length, descriptor_of(op), FI_ADDR_UNSPEC,
                            op->tag, self->tags_as_data ? 0 : ~mask & NIC_TAG_BITS, op);
    /* That is how `shm` says that unexpected messages fill its queue. */
    return self->tags_as_data && code == -FI_ENOMEM ? ONWARD_AGAIN
                                                    : posted(self, "receiving", code);
}

static int access_remote(struct fabric *self, int peer, struct nic_op *op, bool write)
{
    void *descriptor = descriptor_of(op);
    struct fi_msg_rma message = {.msg_iov = &(struct iovec){op->data, op->length},
                                 .desc = &descriptor,
                                 .iov_count = 1,
                                 .addr = self->peers[peer],
                                 .rma_iov = &(struct fi_rma_iov){op->remote, op->length, op->key},
                                 .rma_iov_count = 1,
                                 .context = op};
    return posted(self, write ? "writing" : "reading",
                  write
                      ? fi_writemsg(self->endpoint, &message, FI_COMPLETION | FI_DELIVERY_COMPLETE)
                      : fi_readmsg(self->endpoint, &message, FI_COMPLETION));
}

static int fabric_write(struct nic *nic, int peer, struct nic_op *op)
{
    return access_remote((struct fabric *)nic, peer, op, true);
}

static int fabric_read(struct nic *nic, int peer, struct nic_op *op)
{
    return access_remote((struct fabric *)nic, peer, op, false);
}

static int read_failure(struct fabric *self, struct nic_op **done)
{
    struct fi_cq_err_entry entry = {0};
    ssize_t code = fi_cq_readerr(self->queue, &entry, 0);
    if (code <= 0)
        return code == 0 || code == -FI_EAGAIN ? 0 : fail(self, "reading an error", code);
    struct nic_op *op = entry.op_context;
    const char *failure = libfabric.strerror(abs(entry.err));
    /* Trouble with the provider's own buffers. Any link that it harms will miss a cell. */
    if (!op) {
        if (!self->complained)
            onward_log("libfabric's %s reports: %s", self->nic.name, failure);
        self->complained = true;
        return 0;
    }
    op->failure = failure;
    op->tag = entry.tag;
    *done = op;
    return 1;
}

static int fabric_test(struct nic *nic, struct nic_op **done, int most)
{
    struct fabric *self = (struct fabric *)nic;
    struct fi_cq_tagged_entry entries[BATCH];
    ssize_t count = fi_cq_read(self->queue, entries, (size_t)(most < BATCH ? most : BATCH));
    if (count == -FI_EAGAIN)
        return 0;
    if (count == -FI_EAVAIL)
        return read_failure(self, done);
    if (count < 0)
        return fail(self, "reading completions", count);
    for (ssize_t i = 0; i < count; i++) {
        struct nic_op *op = done[i] = entries[i].op_context;
        op->failure = NULL;
        if (entries[i].flags & FI_RECV) {
            op->length = entries[i].len;
            op->tag = self->tags_as_data && !entries[i].tag ? entries[i].data : entries[i].tag;
        }
    }
    return (int)count;
}

static bool fabric_cancel(struct nic *nic, struct nic_op *op)
{
    fi_cancel(&((struct fabric *)nic)->endpoint->fid, op);
    return false;
}

static int fabric_arm(struct nic *nic)
{
    struct fabric *self = (struct fabric *)nic;
    struct fid *queue = &self->queue->fid;
    bool idle = self->wait_set ? self->wait_set->ops->wait(self->wait_set, 0) == -FI_ETIMEDOUT
                               : fi_trywait(self->fabric, &queue, 1) == 0;
    return idle ? ONWARD_OK : ONWARD_AGAIN;
}

/* Peers */

static int fabric_connect(struct nic *nic, int peer, const void *address, size_t length)
{
    struct fabric *self = (struct fabric *)nic;
    bool text = self->info->addr_format == FI_ADDR_STR;
    if (text ? !memchr(address, 0, NIC_ADDRESS_MAX) : length != nic->address_length)
        return onward_fail(ONWARD_ERR_UNREACHABLE,
                           "its address is of another kind: set btl_mx_domain to a common network");
    int count = fi_av_insert(self->vector, address, 1, &self->peers[peer], 0, NULL);
    return count == 1 ? ONWARD_OK : fail(self, "adding an address", count ? count : -FI_EINVAL);
}

static void fabric_met(struct nic *nic)
{
    if (nic->software && nic->fd >= 0)
        inherit_none_under(nic->fd);
}

/* Only rxm is known to close the connection and fail what is on it. Others would keep using an
 * address that is gone. */
static bool fabric_forget(struct nic *nic, int peer)
{
    struct fabric *self = (struct fabric *)nic;
    if (self->info->ep_attr->protocol != FI_PROTO_RXM || self->peers[peer] == FI_ADDR_NOTAVAIL)
        return false;
    int code = fi_av_remove(self->vector, &self->peers[peer], 1, 0);
    self->peers[peer] = FI_ADDR_NOTAVAIL;
    return code == 0;
}

/* Opening and closing */

/* Each kind of object begins with its fid. */
static void close_object(void *object)
{
    if (object)
        fi_close(object);
}

static void fabric_close(struct nic *nic)
{
    struct fabric *self = (struct fabric *)nic;
    /* Regions outlive the operations that use them, but not an endpoint that they are bound to. */
    bool bound = self->info && asks_for(self, FI_MR_ENDPOINT);
    close_object(bound ? NULL : self->endpoint);
    ONWARD_LIST_EACH (node, &self->regions)
        fabric_remove_region(nic, ONWARD_CONTAINER(node, struct nic_region, node));
    close_object(bound ? self->endpoint : NULL);
    close_object(self->vector);
    close_object(self->queue);
    close_object(self->wait_set);
    close_object(self->domain);
    close_object(self->fabric);
    if (self->info)
        libfabric.freeinfo(self->info);
    memlock_return(MEMLOCK_ENDPOINTS, self->lock_reserved);
    free(self->peers);
    free(self);
}

static int open_queue(struct fabric *self)
{
    struct fi_cq_attr attr = {.size = self->info->tx_attr->size + self->info->rx_attr->size,
                              .format = FI_CQ_FORMAT_TAGGED,
                              .wait_obj = FI_WAIT_FD};
    /* In these versions fi_trywait() of `net`, later named `tcp`, leaves the descriptor readable
     * for good. Waiting on a set for no time clears it. Sets are deprecated since, hence ops->. */
    bool xnet = strcmp(self->nic.name, "net") == 0 || strcmp(self->nic.name, "tcp") == 0;
    struct fi_wait_attr set = {.wait_obj = FI_WAIT_FD};
    if (xnet && libfabric.version() < FI_VERSION(1, 22) &&
        self->fabric->ops->wait_open(self->fabric, &set, &self->wait_set) == 0) {
        attr.wait_obj = FI_WAIT_SET;
        attr.wait_set = self->wait_set;
    }
    if (fi_cq_open(self->domain, &attr, &self->queue, NULL) == 0) {
        if (fi_control(&self->queue->fid, FI_GETWAIT, &self->nic.fd) != 0)
            self->nic.fd = -1;
        return 0;
    }
    attr.wait_obj = FI_WAIT_NONE;
    return fi_cq_open(self->domain, &attr, &self->queue, NULL);
}

static int open_endpoint(struct fabric *self, const struct nic_request *request)
{
    struct fi_av_attr vector = {.type = self->info->domain_attr->av_type,
                                .count = (size_t)request->size};
    struct nic *nic = &self->nic;
    int code;
    if ((code = libfabric.fabric(self->info->fabric_attr, &self->fabric, NULL)))
        return fail(self, "opening the fabric", code);
    if ((code = fi_domain(self->fabric, self->info, &self->domain, NULL)))
        return fail(self, "opening the domain", code);
    if ((code = open_queue(self)))
        return fail(self, "opening a completion queue", code);
    if ((code = fi_av_open(self->domain, &vector, &self->vector, NULL)))
        return fail(self, "opening an address vector", code);
    if ((code = fi_endpoint(self->domain, self->info, &self->endpoint, NULL)) ||
        (code = fi_ep_bind(self->endpoint, &self->vector->fid, 0)) ||
        (code = fi_ep_bind(self->endpoint, &self->queue->fid, FI_TRANSMIT | FI_RECV)) ||
        (code = fi_enable(self->endpoint)) ||
        (code = fi_getname(&self->endpoint->fid, nic->address, &nic->address_length)))
        return fail(self, "opening an endpoint", code);
    return ONWARD_OK;
}

static int start(struct fabric *self, const struct nic_request *request)
{
    self->peers = calloc((size_t)request->size, sizeof *self->peers);
    if (!self->peers)
        return onward_fail_errno("allocating addresses");
    bool guessed = false;
    int status = provider_choose(request, &self->info, &guessed);
    if (status != ONWARD_OK)
        return status;
    const struct fi_info *info = self->info;
    self->nic = (struct nic){.max_message = info->ep_attr->max_msg_size,
                             .max_receives = info->rx_attr->size,
                             .guessed = guessed,
                             .needs_regions = asks_for(self, FI_MR_LOCAL),
                             .software = provider_is_software(info),
                             .fd = -1,
                             .ip = provider_ip(info, request->one_host),
                             .address_length = NIC_ADDRESS_MAX};
    self->nic.has_rma = info->caps & FI_RMA && getrandom(&self->next_key, sizeof self->next_key,
                                                         0) == sizeof self->next_key;
    snprintf(self->nic.name, NIC_NAME_MAX, "%s", info->fabric_attr->prov_name);
    snprintf(self->nic.device, NIC_NAME_MAX, "%s", info->domain_attr->name);
    self->tags_as_data = strcmp(self->nic.name, "shm") == 0;
    status = reserve_locked_memory(self, request);
    if (status != ONWARD_OK)
        return status;
    struct inheritable before = inherit_note();
    status = open_endpoint(self, request);
    inherit_none_since(before);
    return status;
}

static int fabric_open(const struct nic_request *request, struct nic **nic)
{
    struct fabric *self = calloc(1, sizeof *self);
    if (!self)
        return onward_fail_errno("allocating an endpoint");
    onward_list_init(&self->regions);
    /* Threads that a provider starts inherit this mask, and so take none of the program's signals.
     */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int status = start(self, request);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (status == ONWARD_OK)
        *nic = &self->nic;
    else
        fabric_close(&self->nic);
    return status;
}

const struct nic_driver fabric_driver = {
    .open = fabric_open,
    .connect = fabric_connect,
    .send = fabric_send,
    .receive = fabric_receive,
    .test = fabric_test,
    .cancel = fabric_cancel,
    .met = fabric_met,
    .forget = fabric_forget,
    .arm = fabric_arm,
    .close = fabric_close,
    .add_region = fabric_add_region,
    .remove_region = fabric_remove_region,
    .write = fabric_write,
    .read = fabric_read,
};
