/* The example transport with one fault, chosen by btl_broken_fault, for onward-check to find. */
#include <fcntl.h>
#include <onward/component.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define FAULTS \
    "none,far,gated,reorder,drop,repeat,boundary,overflow,hoard,silent,deaf,late,stuffy,restless," \
    "upcall,hollow,haunted,blind,crash,leak,litter,signal,exec,chatty,jammed,wordless," \
    "hasty,wasteful"
enum {
    NONE,
    FAR,   /* no fault: it serves only other hosts */
    GATED, /* no fault: it keeps each fragment for the next poll, and opens a gate for that */
    REORDER,
    DROP,
    REPEAT,
    BOUNDARY,
    OVERFLOW,
    HOARD,
    SILENT,
    DEAF,
    LATE,
    STUFFY,
    RESTLESS,
    UPCALL,
    HOLLOW,
    HAUNTED,
    BLIND,
    CRASH,
    LEAK,
    LITTER,
    SIGNAL,
    EXEC,
    CHATTY,
    JAMMED, /* the same as GATED, but the gate stays shut */
    WORDLESS,
    HASTY,    /* its puts and gets are done before any byte has moved */
    WASTEFUL, /* it packs before it knows that there is room */
};
enum { RANKS = 4, PAYLOAD = 8192, UNLUCKY = 777 };

extern const struct onward_component mca_btl_unix_component;
static const struct onward_btl *inner;
static struct onward_btl operations;
static int fault;

struct fragment {
    bool held;
    int peer;
    struct onward_header header;
    size_t length;
    char payload[PAYLOAD];
};

struct link {
    struct endpoint *endpoint;
    void *inner;
    int peer;
};

struct endpoint {
    const struct onward_btl_setup *outer;
    struct onward_btl_setup setup;
    void *inner;
    struct link links[RANKS];
    struct fragment in, out;
    struct onward_list bulks;
    size_t delivered;
    bool arming;
    struct onward_gate gate;
    uint64_t in_hand;
};

static void hold(struct fragment *fragment, int peer, struct onward_header header,
                 const void *payload, size_t length)
{
    *fragment = (struct fragment){.held = true, .peer = peer, .header = header, .length = length};
    if (length)
        memcpy(fragment->payload, payload, length);
}

static int deliver_held(struct endpoint *endpoint)
{
    struct fragment *in = &endpoint->in;
    if (!in->held)
        return 0;
    in->held = false;
    endpoint->in_hand = 0;
    endpoint->outer->deliver(endpoint->outer->owner, in->peer, in->header, in->payload, in->length);
    return 1;
}

static bool deliver(void *owner, int peer, struct onward_header header, const void *payload,
                    size_t length)
{
    struct endpoint *endpoint = owner;
    bool unlucky = ++endpoint->delivered == UNLUCKY;
    if (unlucky && fault == CRASH)
        raise(SIGUSR1); /* as deadly as a bad pointer, with no core file */
    if (unlucky && fault == DROP)
        return true;
    if (fault == GATED || fault == JAMMED) {
        deliver_held(endpoint);
        hold(&endpoint->in, peer, header, payload, length);
        endpoint->in_hand = fault == GATED;
        return true;
    }
    if (endpoint->arming || (unlucky && (fault == REORDER || fault == REPEAT))) {
        hold(&endpoint->in, peer, header, payload, length);
        if (fault != REPEAT)
            return false;
    }
    if (fault == LATE)
        deliver_held(endpoint);
    if (fault == BOUNDARY && length == PAYLOAD - 16)
        length--;
    bool more = endpoint->outer->deliver(endpoint->outer->owner, peer, header, payload, length);
    deliver_held(endpoint);
    return more;
}

static int flush(struct endpoint *endpoint)
{
    struct fragment *out = &endpoint->out;
    int status = out->held ? inner->send(endpoint->links[out->peer].inner, out->header,
                                         out->payload, out->length, 0)
                           : ONWARD_OK;
    out->held = status != ONWARD_OK;
    return status;
}

static int broken_poll(void *state, enum onward_direction direction)
{
    struct endpoint *endpoint = state;
    int events = fault == LATE || fault == GATED || fault == JAMMED ? deliver_held(endpoint) : 0;
    flush(endpoint);
    for (; !onward_list_empty(&endpoint->bulks); events++)
        endpoint->outer->bulk_done(
            endpoint->outer->owner,
            ONWARD_CONTAINER(onward_list_pop(&endpoint->bulks), struct onward_bulk, node));
    return events + inner->poll(endpoint->inner, direction);
}

static int broken_arm(void *state)
{
    struct endpoint *endpoint = state;
    /* It takes in what has come since the last poll, and sleeps all the same. */
    endpoint->arming = fault == LATE && !endpoint->in.held;
    if (endpoint->arming)
        inner->poll(endpoint->inner, ONWARD_POLL_RECEIVE);
    endpoint->arming = false;
    return fault == RESTLESS ? ONWARD_AGAIN : ONWARD_OK;
}

static int broken_send(void *state, struct onward_header header, const void *payload, size_t length,
                       unsigned flags)
{
    struct link *link = state;
    struct endpoint *endpoint = link->endpoint;
    if (fault == UPCALL)
        inner->poll(endpoint->inner, ONWARD_POLL_SEND);
    if (fault == HOARD) {
        int status = flush(endpoint);
        if (status == ONWARD_OK)
            hold(&endpoint->out, link->peer, header, payload, length);
        return status;
    }
    /* The watch for room goes to a context that nobody runs. */
    onward_context *context = endpoint->setup.context;
    static onward_context *elsewhere;
    if (fault == STUFFY && (elsewhere || onward_context_create(0, &elsewhere) == ONWARD_OK))
        endpoint->setup.context = elsewhere;
    int status = inner->send(link->inner, header, payload, length, flags);
    endpoint->setup.context = context;

    if (fault == OVERFLOW && status == ONWARD_AGAIN)
        return ONWARD_OK;
    if (fault == SILENT && status == ONWARD_OK)
        return ONWARD_BTL_QUEUED;
    return fault == BLIND && status < 0 ? ONWARD_AGAIN : status;
}

static int wasteful_send_packed(void *state, struct onward_header header,
                                const struct onward_buffer *buffer, size_t offset, size_t length,
                                unsigned flags)
{
    char payload[PAYLOAD];
    buffer->layout->pack(buffer, offset, payload, length);
    return broken_send(state, header, payload, length, flags);
}

static int hollow_bulk(void *state, struct onward_bulk *bulk)
{
    struct link *link = state;
    onward_list_append(&link->endpoint->bulks, &bulk->node);
    return ONWARD_OK;
}

static int hollow_expose(void *state, void *base, size_t length, uint64_t *remote, uint64_t *key,
                         void **region)
{
    *remote = (uintptr_t)base;
    *key = length;
    *region = state;
    return ONWARD_OK;
}

static void hollow_withdraw(void *state, void *region)
{
    (void)state, (void)region;
}

static bool broken_reaches(enum onward_distance distance, bool named)
{
    return fault == FAR ? distance == ONWARD_OTHER_HOST : inner->reaches(distance, named);
}

static int do_nothing(onward_callback *self, void *argument)
{
    (void)self, (void)argument;
    return 0;
}

static int broken_open(const struct onward_btl_setup *setup, bool named,
                       struct onward_btl_endpoint *result)
{
    struct endpoint *endpoint = calloc(1, sizeof *endpoint);
    if (!endpoint)
        return onward_fail_errno("cannot open");
    endpoint->outer = setup;
    endpoint->setup = *setup;
    endpoint->setup.owner = endpoint;
    endpoint->setup.deliver = deliver;
    onward_list_init(&endpoint->bulks);
    if (fault == DEAF)
        onward_context_create(ONWARD_THREAD_SINGLE, &endpoint->setup.context);
    if (fault == LEAK || fault == EXEC)
        fcntl(STDERR_FILENO, fault == LEAK ? F_DUPFD_CLOEXEC : F_DUPFD, 0);
    if (fault == LITTER)
        onward_callback_add(setup->context, &(struct onward_callback_spec){do_nothing}, NULL);
    if (fault == SIGNAL)
        signal(SIGPIPE, SIG_IGN);
    if (fault == CHATTY)
        puts("open");
    int status = inner->open(&endpoint->setup, named, result);
    endpoint->inner = result->state;
    result->state = endpoint;
    endpoint->gate.word = fault == WORDLESS ? NULL : &endpoint->in_hand;
    if (fault == GATED || fault == JAMMED || fault == WORDLESS)
        result->gate = &endpoint->gate;
    return status;
}

static int broken_connect(void *state, int peer, struct onward_blob address, void **result)
{
    struct endpoint *endpoint = state;
    struct link *link = &endpoint->links[peer];
    *link = (struct link){.endpoint = endpoint, .peer = peer};
    *result = link;
    return inner->connect(endpoint->inner, peer, address, &link->inner);
}

static void broken_disconnect(void *state)
{
    struct link *link = state;
    if (fault != HAUNTED)
        inner->disconnect(link->inner);
}

static void broken_close(void *state)
{
    struct endpoint *endpoint = state;
    inner->close(endpoint->inner);
    if (fault == DEAF)
        onward_context_destroy(endpoint->setup.context);
    free(endpoint);
}

static int prepare(void)
{
    inner = mca_btl_unix_component.ops;
    *(int64_t *)mca_btl_unix_component.params[0].value = PAYLOAD;
    if (fault == WASTEFUL)
        operations.send_packed = wasteful_send_packed;
    if (fault == HOLLOW)
        operations.bulk_send = operations.bulk_receive = hollow_bulk;
    if (fault == HASTY)
        operations.traits |= ONWARD_BTL_PUTS | ONWARD_BTL_GETS;
    return ONWARD_OK;
}

static struct onward_btl operations = {
    .size = sizeof operations,
    .traits = ONWARD_BTL_SEES_LOSS,
    .reaches = broken_reaches,
    .open = broken_open,
    .connect = broken_connect,
    .send = broken_send,
    .poll = broken_poll,
    .arm = broken_arm,
    .disconnect = broken_disconnect,
    .close = broken_close,
    .expose = hollow_expose,
    .withdraw = hollow_withdraw,
    .put = hollow_bulk,
    .get = hollow_bulk,
};

static const struct onward_param params[] = {
    {"fault", ONWARD_PARAM_CHOICE, &fault, "none", .choices = FAULTS, .level = 9,
     .help = "What to do wrong"},
    {0},
};

ONWARD_COMPONENT(btl, broken) = {
    .abi = ONWARD_COMPONENT_ABI,
    .framework = "btl",
    .name = "broken",
    .version = "1",
    .summary = "Wrong on purpose",
    .params = params,
    .open = prepare,
    .ops = &operations,
};
