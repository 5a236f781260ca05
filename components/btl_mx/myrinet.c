/* The Myrinet Express driver. MX has no descriptor to sleep on. */
#include "nic.h"

#include <inttypes.h>
#include <myriexpress.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <mx_extensions.h>

/* What a peer needs for mx_iconnect(). MX's own addresses hold pointers, and cannot be sent. */
struct place {
    uint64_t nic_id;
    uint32_t endpoint_id, unused;
};

struct peer {
    struct place place;
    enum { UNCONNECTED, CONNECTING, CONNECTED, REFUSED } state;
    mx_status_code_t refusal;
    mx_endpoint_addr_t address;
};

struct myrinet {
    struct nic nic;
    mx_endpoint_t endpoint;
    uint32_t key;
    size_t size;
    struct peer peers[];
};

/* What an operation keeps in its context. MX's completions do not say which way they went. */
enum { REQUEST, IS_RECEIVE };

/* MX does not count its users, and a second mx_init() can wipe out the first one's endpoints. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int users;
static bool started_here;

static mx_return_t join_library(void)
{
    mx_return_t code = MX_SUCCESS;
    pthread_mutex_lock(&lock);
    if (users == 0) {
        mx_set_error_handler(MX_ERRORS_RETURN); /* or any error, even of mx_init(), is an exit */
        code = mx_init();
        started_here = code == MX_SUCCESS;
        if (code == MX_ALREADY_INITIALIZED)
            code = MX_SUCCESS;
    }
    users += code == MX_SUCCESS;
    pthread_mutex_unlock(&lock);
    return code;
}

static void leave_library(void)
{
    pthread_mutex_lock(&lock);
    if (--users == 0 && started_here)
        mx_finalize();
    pthread_mutex_unlock(&lock);
}

static int outcome(const char *call, mx_return_t code)
{
    if (code == MX_SUCCESS)
        return ONWARD_OK;
    return onward_fail(ONWARD_ERR_SYSTEM, "%s: %s", call, mx_strerror(code));
}

static int posted(const char *call, mx_return_t code)
{
    return code == MX_NO_RESOURCES ? ONWARD_AGAIN : outcome(call, code);
}

/* mx_connect() would block until the peer is inside MX, which it may not be for a long time. */
static int reach(struct myrinet *self, struct peer *peer)
{
    if (peer->state == REFUSED)
        return onward_fail(ONWARD_ERR_UNREACHABLE, "connecting: %s", mx_strstatus(peer->refusal));
    if (peer->state == UNCONNECTED) {
        mx_request_t request;
        int status = posted("mx_iconnect",
                            mx_iconnect(self->endpoint, peer->place.nic_id, peer->place.endpoint_id,
                                        self->key, 0, peer, &request));
        if (status != ONWARD_OK)
            return status;
        peer->state = CONNECTING;
    }
    return ONWARD_AGAIN;
}

static int myrinet_send(struct nic *nic, int rank, struct nic_op *op)
{
    struct myrinet *self = (struct myrinet *)nic;
    struct peer *peer = &self->peers[rank];
    if (peer->state != CONNECTED)
        return reach(self, peer);
    mx_segment_t segment = {op->data, (uint32_t)op->length};
    mx_request_t request;
    op->context[IS_RECEIVE] = NULL;
    return posted("mx_isend",
                  mx_isend(self->endpoint, &segment, 1, peer->address, op->tag, op, &request));
}

static int myrinet_receive(struct nic *nic, struct nic_op *op, uint64_t mask)
{
    struct myrinet *self = (struct myrinet *)nic;
    mx_segment_t segment = {op->data, (uint32_t)op->length};
    mx_request_t request = NULL;
    mx_return_t code = mx_irecv(self->endpoint, &segment, 1, op->tag, mask, op, &request);
    op->context[REQUEST] = request;
    op->context[IS_RECEIVE] = op;
    return posted("mx_irecv", code);
}

static int myrinet_test(struct nic *nic, struct nic_op **done, int most)
{
    struct myrinet *self = (struct myrinet *)nic;
    int count = 0;
    while (count < most) {
        mx_status_t status;
        uint32_t found = 0;
        mx_return_t code = mx_test_any(self->endpoint, 0, 0, &status, &found);
        if (code != MX_SUCCESS || !found)
            return count ? count : outcome("mx_test_any", code);
        bool good = status.code == MX_STATUS_SUCCESS;
        if ((uintptr_t)status.context - (uintptr_t)self->peers < self->size * sizeof(struct peer)) {
            struct peer *peer = status.context;
            peer->state = good ? CONNECTED : REFUSED;
            peer->refusal = status.code;
            peer->address = status.source;
            continue;
        }
        struct nic_op *op = done[count++] = status.context;
        op->failure = good ? NULL : mx_strstatus(status.code);
        if (op->context[IS_RECEIVE]) {
            op->length = status.xfer_length;
            op->tag = status.match_info;
        }
    }
    return count;
}

static bool myrinet_cancel(struct nic *nic, struct nic_op *op)
{
    mx_request_t request = op->context[REQUEST];
    uint32_t cancelled = 0;
    mx_cancel(((struct myrinet *)nic)->endpoint, &request, &cancelled);
    return cancelled;
}

static int myrinet_connect(struct nic *nic, int rank, const void *address, size_t length)
{
    if (length != sizeof(struct place))
        return onward_fail(ONWARD_ERR_PROTOCOL, "its address is not one of Myrinet Express");
    memcpy(&((struct myrinet *)nic)->peers[rank].place, address, length);
    return ONWARD_OK;
}

static void myrinet_close(struct nic *nic)
{
    struct myrinet *self = (struct myrinet *)nic;
    if (self->endpoint)
        mx_close_endpoint(self->endpoint);
    free(self);
    leave_library();
}

static int myrinet_open(const struct nic_request *request, struct nic **nic)
{
    mx_return_t code = join_library();
    if (code != MX_SUCCESS)
        return onward_fail(ONWARD_ERR_UNSUPPORTED, "no Myrinet Express: mx_init: %s",
                           mx_strerror(code));
    struct myrinet *self = calloc(1, sizeof *self + (size_t)request->size * sizeof(struct peer));
    if (!self) {
        leave_library();
        return onward_fail(ONWARD_ERR_MEMORY, "allocating an endpoint: out of memory");
    }
    self->key = request->key;
    self->size = (size_t)request->size;

    mx_endpoint_addr_t address;
    struct place place = {0};
    code = mx_open_endpoint(MX_ANY_NIC, MX_ANY_ENDPOINT, self->key, NULL, 0, &self->endpoint);
    if (code == MX_SUCCESS)
        code = mx_get_endpoint_addr(self->endpoint, &address);
    if (code == MX_SUCCESS)
        code = mx_decompose_endpoint_addr(address, &place.nic_id, &place.endpoint_id);
    if (code != MX_SUCCESS) {
        myrinet_close(&self->nic);
        return outcome("opening an MX endpoint", code);
    }
    self->nic = (struct nic){.name = "Myrinet Express",
                             .max_message = UINT32_MAX,
                             .max_receives = 1 << 16, /* MX_NO_RESOURCES says when it is fewer */
                             .fd = -1,
                             .address_length = sizeof place};
    snprintf(self->nic.device, NIC_NAME_MAX, "NIC %012" PRIx64, place.nic_id);
    memcpy(self->nic.address, &place, sizeof place);
    *nic = &self->nic;
    return ONWARD_OK;
}

const struct nic_driver myrinet_driver = {
    .open = myrinet_open,
    .connect = myrinet_connect,
    .send = myrinet_send,
    .receive = myrinet_receive,
    .test = myrinet_test,
    .cancel = myrinet_cancel,
    .close = myrinet_close,
};
