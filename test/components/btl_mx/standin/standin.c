/* A stand-in for the Myrinet Express library, on local datagram sockets, with the habits of
 * Open-MX: errors are fatal unless asked otherwise, addresses hold pointers, nothing moves without
 * calls, and a dead peer fails only what is under way. A message above 32 KiB waits for its
 * receive, and is then pulled from the sender's memory. A NIC is a process; an endpoint is an
 * abstract name. */
#include "standin.h"

#include <errno.h>
#include <onward/list.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <unistd.h>

enum { EAGER = 32768 };
enum kind { CONNECT, ACCEPT, REFUSE, WHOLE, OFFER, PULLED };

struct packet {
    enum kind kind;
    uint32_t id, length, size; /* the sender's endpoint; of the message; of these bytes */
    uint64_t nic, match;
    char *offered;
    struct request *theirs, *ours; /* to the packet's sender, that is */
};

struct partner {
    struct onward_list node, outbox;
    uint64_t nic;
    uint32_t id;
    int fd; /* one each, so that a full partner blocks no other */
};

/* A packet that has yet to leave, or to find its receive. */
struct parcel {
    struct onward_list node;
    struct partner *partner;
    struct request *completes;
    struct packet packet;
    char bytes[];
};

struct request {
    struct onward_list node, all;
    char *data;
    uint32_t capacity;
    uint64_t mask;
    bool unmatched, receive;
    struct packet offer;
    unsigned delay;
    mx_status_t status;
};

struct mx_endpoint {
    int fd;
    uint32_t key, postings;
    unsigned seed;
    struct partner me;
    struct onward_list partners, requests, receives, unexpected, pulls, completed;
};

#define FIRST(list, type) ONWARD_CONTAINER(list, struct type, node)

struct standin standin = {.lateness = 4, .refuse_every = 29};
static bool started;

static mx_return_t pass_on(char *call, mx_return_t code)
{
    (void)call;
    return code;
}

mx_return_t (*const MX_ERRORS_RETURN)(char *, mx_return_t) = pass_on;
static mx_error_handler_t on_error;

static mx_return_t error(mx_return_t code)
{
    if (on_error)
        return on_error(NULL, code);
    fprintf(stderr, "MX: fatal: %s\n", mx_strerror(code));
    _exit(255);
}

static void *allocate(size_t size)
{
    void *memory = calloc(1, size);
    if (!memory)
        abort();
    return memory;
}

static bool strikes(int *counter)
{
    return *counter > 0 && --*counter == 0;
}

static struct sockaddr_un name_of(const struct partner *partner)
{
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "onward-mx-standin-%lu-%u",
             (unsigned long)partner->nic, partner->id);
    return name;
}

static int new_socket(void)
{
    return socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

static struct partner *partner_at(mx_endpoint_t self, uint64_t nic, uint32_t id)
{
    ONWARD_LIST_EACH (node, &self->partners)
        if (FIRST(node, partner)->nic == nic && FIRST(node, partner)->id == id)
            return FIRST(node, partner);
    struct partner *partner = allocate(sizeof *partner);
    *partner = (struct partner){.nic = nic, .id = id, .fd = new_socket()};
    onward_list_init(&partner->outbox);
    onward_list_append(&self->partners, &partner->node);
    return partner;
}

static mx_endpoint_addr_t address_of(struct partner *partner)
{
    return (mx_endpoint_addr_t){{(uintptr_t)partner}};
}

static struct request *new_request(mx_endpoint_t self, uint64_t match, void *context,
                                   mx_request_t *handle)
{
    struct request *request = allocate(sizeof *request);
    request->status = (mx_status_t){.match_info = match, .context = context};
    onward_list_append(&self->requests, &request->all);
    *handle = (mx_request_t)request;
    return request;
}

static void free_request(struct request *request)
{
    onward_list_remove(&request->node);
    onward_list_remove(&request->all);
    free(request);
}

static void complete(mx_endpoint_t self, struct request *request, mx_status_code_t code)
{
    if (request->receive && strikes(&standin.fail_receive)) {
        code = MX_STATUS_ABORTED;
        request->status.match_info *= !standin.anonymous_failures;
    }
    request->status.code = code;
    request->delay = standin.lateness ? (unsigned)rand_r(&self->seed) % standin.lateness : 0;
    onward_list_append(&self->completed, &request->node);
}

static void add_parcel(struct onward_list *list, struct partner *partner, struct packet packet,
                       const void *bytes, struct request *completes)
{
    struct parcel *parcel = allocate(sizeof *parcel + packet.size);
    *parcel = (struct parcel){.partner = partner, .completes = completes, .packet = packet};
    if (bytes)
        memcpy(parcel->bytes, bytes, packet.size);
    onward_list_append(list, &parcel->node);
}

static void flush(mx_endpoint_t self, struct partner *partner)
{
    ONWARD_LIST_EACH (node, &partner->outbox) {
        struct parcel *parcel = FIRST(node, parcel);
        struct packet *packet = &parcel->packet;
        struct sockaddr_un name = name_of(partner);
        packet->nic = self->me.nic;
        packet->id = self->me.id;
        struct iovec parts[] = {{packet, sizeof *packet}, {parcel->bytes, packet->size}};
        struct msghdr message = {&name, sizeof name, parts, 2};
        bool failed = sendmsg(partner->fd, &message, MSG_NOSIGNAL) < 0;
        if (failed && errno == EAGAIN)
            return;
        if (failed && (packet->kind == CONNECT || packet->kind == OFFER))
            parcel->completes = packet->ours;
        if (parcel->completes)
            complete(self, parcel->completes,
                     failed ? MX_STATUS_ENDPOINT_UNREACHABLE : MX_STATUS_SUCCESS);
        onward_list_remove(node);
        free(parcel);
    }
}

static void received(mx_endpoint_t self, struct request *receive)
{
    bool whole = receive->status.xfer_length == receive->status.msg_length;
    complete(self, receive, whole ? MX_STATUS_SUCCESS : MX_STATUS_TRUNCATED);
}

static bool try_match(mx_endpoint_t self, struct request *receive, struct partner *from,
                      const struct packet *packet, const char *bytes)
{
    mx_status_t *status = &receive->status;
    if ((packet->match & receive->mask) != status->match_info)
        return false;
    onward_list_remove(&receive->node);
    standin.receives_posted--;
    receive->unmatched = false;
    status->match_info = packet->match;
    status->source = address_of(from);
    status->msg_length = packet->length;
    status->xfer_length = packet->length < receive->capacity ? packet->length : receive->capacity;
    if (packet->kind == WHOLE) {
        memcpy(receive->data, bytes, status->xfer_length);
        received(self, receive);
    } else {
        receive->offer = *packet;
        onward_list_append(&self->pulls, &receive->node);
    }
    return true;
}

static void pull(mx_endpoint_t self, struct request *receive)
{
    struct partner *from = (struct partner *)receive->status.source.stuff[0];
    struct sockaddr_un name = name_of(from);
    size_t length = receive->status.xfer_length;
    struct iovec here = {receive->data, length}, there = {receive->offer.offered, length};
    if (connect(from->fd, (struct sockaddr *)&name, sizeof name) != 0 ||
        process_vm_readv((pid_t)from->nic, &here, 1, &there, 1, 0) != (ssize_t)length) {
        complete(self, receive, MX_STATUS_ENDPOINT_UNREACHABLE);
        return;
    }
    add_parcel(&from->outbox, from, (struct packet){PULLED, .theirs = receive->offer.ours}, NULL,
               NULL);
    received(self, receive);
}

static void arrived(mx_endpoint_t self, const struct packet *packet, const char *bytes)
{
    struct partner *from = partner_at(self, packet->nic, packet->id);
    if (packet->kind == CONNECT) {
        struct packet reply = {packet->match == self->key ? ACCEPT : REFUSE,
                               .theirs = packet->ours};
        add_parcel(&from->outbox, from, reply, NULL, NULL);
    } else if (packet->kind == ACCEPT || packet->kind == REFUSE) {
        complete(self, packet->theirs,
                 packet->kind == ACCEPT ? MX_STATUS_SUCCESS : MX_STATUS_BAD_KEY);
    } else if (packet->kind == PULLED) {
        complete(self, packet->theirs, MX_STATUS_SUCCESS);
    } else {
        ONWARD_LIST_EACH (node, &self->receives)
            if (try_match(self, FIRST(node, request), from, packet, bytes))
                return;
        add_parcel(&self->unexpected, from, *packet, bytes, NULL);
    }
}

static void progress(mx_endpoint_t self)
{
    struct {
        struct packet packet;
        char bytes[EAGER];
    } in;
    while (recv(self->fd, &in, sizeof in, 0) > 0)
        arrived(self, &in.packet, in.bytes);
    while (!standin.stalled && !onward_list_empty(&self->pulls))
        pull(self, FIRST(onward_list_pop(&self->pulls), request));
    ONWARD_LIST_EACH (node, &self->partners)
        flush(self, FIRST(node, partner));
}

static mx_return_t admit(mx_endpoint_t self, uint32_t segments)
{
    if (segments != 1)
        return error(MX_BAD_SEG_CNT);
    if (standin.refuse_every && ++self->postings % standin.refuse_every == 0)
        return error(MX_NO_RESOURCES);
    return MX_SUCCESS;
}

mx_return_t mx_isend(mx_endpoint_t self, mx_segment_t *segments, uint32_t count,
                     mx_endpoint_addr_t to, uint64_t match, void *context, mx_request_t *handle)
{
    mx_return_t code = admit(self, count);
    if (code != MX_SUCCESS)
        return code;
    struct partner *partner = (struct partner *)to.stuff[0];
    struct request *send = new_request(self, match, context, handle);
    uint32_t length = segments->segment_length;
    struct packet packet = {OFFER, .length = length, .match = match,
                            .offered = segments->segment_ptr, .ours = send};
    if (standin.holds_sends)
        return MX_SUCCESS;
    if (strikes(&standin.fail_send)) {
        complete(self, send, MX_STATUS_ABORTED);
    } else if (strikes(&standin.lose_send)) {
        complete(self, send, MX_STATUS_SUCCESS);
    } else if (length > EAGER) {
        add_parcel(&partner->outbox, partner, packet, NULL, NULL);
    } else {
        packet.kind = WHOLE;
        packet.size = length;
        add_parcel(&partner->outbox, partner, packet, segments->segment_ptr, send);
    }
    flush(self, partner);
    return MX_SUCCESS;
}

mx_return_t mx_irecv(mx_endpoint_t self, mx_segment_t *segments, uint32_t count, uint64_t match,
                     uint64_t mask, void *context, mx_request_t *handle)
{
    mx_return_t code = match & ~mask ? error(MX_BAD_MATCH_MASK) : admit(self, count);
    if (code != MX_SUCCESS)
        return code;
    struct request *receive = new_request(self, match, context, handle);
    receive->data = segments->segment_ptr;
    receive->capacity = segments->segment_length;
    receive->mask = mask;
    receive->receive = receive->unmatched = true;
    onward_list_append(&self->receives, &receive->node);
    standin.receives_posted++;
    ONWARD_LIST_EACH (node, &self->unexpected) {
        struct parcel *parcel = FIRST(node, parcel);
        if (try_match(self, receive, parcel->partner, &parcel->packet, parcel->bytes)) {
            onward_list_remove(node);
            free(parcel);
            break;
        }
    }
    return MX_SUCCESS;
}

mx_return_t mx_iconnect(mx_endpoint_t self, uint64_t nic, uint32_t id, uint32_t key, uint64_t match,
                        void *context, mx_request_t *handle)
{
    struct partner *partner = partner_at(self, nic, id);
    struct request *request = new_request(self, match, context, handle);
    request->status.source = address_of(partner);
    if (standin.connecting == CONNECTS_WHEN_POLLED)
        add_parcel(&partner->outbox, partner,
                   (struct packet){CONNECT, .match = key, .ours = request}, NULL, NULL);
    else if (standin.connecting != NEVER_CONNECTS)
        complete(self, request,
                 standin.connecting == CONNECTS_AT_ONCE ? MX_STATUS_SUCCESS
                                                        : MX_STATUS_ENDPOINT_UNREACHABLE);
    flush(self, partner);
    return MX_SUCCESS;
}

mx_return_t mx_test_any(mx_endpoint_t self, uint64_t match, uint64_t mask, mx_status_t *status,
                        uint32_t *found)
{
    progress(self);
    *found = 0;
    ONWARD_LIST_EACH (node, &self->completed) {
        struct request *request = FIRST(node, request);
        if (request->delay) {
            request->delay--;
        } else if ((request->status.match_info & mask) == match) {
            *status = request->status;
            *found = 1;
            free_request(request);
            break;
        }
    }
    return MX_SUCCESS;
}

mx_return_t mx_cancel(mx_endpoint_t self, mx_request_t *handle, uint32_t *cancelled)
{
    (void)self;
    struct request *request = (struct request *)*handle;
    if (!request->receive)
        return error(MX_BAD_REQUEST);
    *cancelled = request->unmatched;
    if (request->unmatched) {
        standin.receives_posted--;
        free_request(request);
        *handle = NULL;
    }
    return MX_SUCCESS;
}

mx_return_t mx_open_endpoint(uint32_t board, uint32_t id, uint32_t key, mx_param_t *params,
                             uint32_t count, mx_endpoint_t *result)
{
    static _Atomic uint32_t next_id;
    if (!started || board != MX_ANY_NIC || id != MX_ANY_ENDPOINT || params || count)
        return error(started ? MX_FAILURE : MX_NOT_INITIALIZED);
    mx_endpoint_t self = allocate(sizeof *self);
    *self = (struct mx_endpoint){.fd = new_socket(), .key = key, .seed = 1};
    self->me = (struct partner){.nic = (uint64_t)getpid(), .id = next_id++};
    struct sockaddr_un name = name_of(&self->me);
    if (bind(self->fd, (struct sockaddr *)&name, sizeof name) != 0)
        abort();
    onward_list_init(&self->partners);
    onward_list_init(&self->requests);
    onward_list_init(&self->receives);
    onward_list_init(&self->unexpected);
    onward_list_init(&self->pulls);
    onward_list_init(&self->completed);
    *result = self;
    return MX_SUCCESS;
}

mx_return_t mx_close_endpoint(mx_endpoint_t self)
{
    ONWARD_LIST_EACH (node, &self->partners) {
        ONWARD_LIST_EACH (parcel, &FIRST(node, partner)->outbox)
            free(FIRST(parcel, parcel));
        close(FIRST(node, partner)->fd);
        free(FIRST(node, partner));
    }
    ONWARD_LIST_EACH (node, &self->unexpected)
        free(FIRST(node, parcel));
    ONWARD_LIST_EACH (node, &self->requests) {
        struct request *request = ONWARD_CONTAINER(node, struct request, all);
        standin.receives_posted -= request->unmatched;
        free(request);
    }
    close(self->fd);
    free(self);
    return MX_SUCCESS;
}

mx_return_t mx_get_endpoint_addr(mx_endpoint_t self, mx_endpoint_addr_t *address)
{
    *address = address_of(&self->me);
    return MX_SUCCESS;
}

mx_return_t mx_decompose_endpoint_addr(mx_endpoint_addr_t address, uint64_t *nic, uint32_t *id)
{
    const struct partner *partner = (struct partner *)address.stuff[0];
    *nic = partner->nic;
    *id = partner->id;
    return MX_SUCCESS;
}

mx_error_handler_t mx_set_error_handler(mx_error_handler_t handler)
{
    return on_error = handler;
}

mx_return_t mx__init_api(int api)
{
    standin.inits++;
    if (api != MX_API || standin.init_fails)
        return error(api != MX_API ? MX_FAILURE : standin.init_fails);
    if (started)
        return error(MX_ALREADY_INITIALIZED);
    prctl(PR_SET_PTRACER, getppid()); /* so that sibling ranks may pull */
    started = true;
    return MX_SUCCESS;
}

mx_return_t mx_finalize(void)
{
    if (!started)
        return error(MX_NOT_INITIALIZED);
    started = false;
    return MX_SUCCESS;
}

const char *mx_strerror(mx_return_t code)
{
    return code == MX_NO_DEV ? "no MX device" : "MX failed";
}

const char *mx_strstatus(mx_status_code_t code)
{
    switch (code) {
    case MX_STATUS_TRUNCATED:
        return "truncated";
    case MX_STATUS_ENDPOINT_UNREACHABLE:
        return "endpoint unreachable";
    case MX_STATUS_BAD_KEY:
        return "bad key";
    default:
        return "aborted";
    }
}
