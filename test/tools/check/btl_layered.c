/* A transport over another, btl_layered_over, that disguises each header on the way. */
#include <onward/component.h>
#include <stdlib.h>

static const char *over;

struct endpoint {
    const struct onward_btl_setup *upper;
    struct onward_btl_setup setup; /* for the lower transport */
    onward_framework *framework;
    const struct onward_btl *lower;
    void *state;
    struct link {
        const struct onward_btl *lower;
        void *link;
    } links[];
};

static struct onward_header flip(struct onward_header header)
{
    return (struct onward_header){{~header.words[1], ~header.words[0]}};
}

static bool deliver(void *owner, int peer, struct onward_header header, const void *payload,
                    size_t length)
{
    const struct onward_btl_setup *upper = ((struct endpoint *)owner)->upper;
    return upper->deliver(upper->owner, peer, flip(header), payload, length);
}

static void sent(void *owner, int peer, size_t count)
{
    const struct onward_btl_setup *upper = ((struct endpoint *)owner)->upper;
    upper->sent(upper->owner, peer, count);
}

static void lost(void *owner, int peer, const char *why)
{
    const struct onward_btl_setup *upper = ((struct endpoint *)owner)->upper;
    upper->lost(upper->owner, peer, why);
}

static int open_lower(struct endpoint *endpoint, struct onward_btl_endpoint *opened)
{
    int status = onward_framework_open(&onward_btl_framework, &endpoint->framework);
    const struct onward_candidate *candidate;
    for (size_t i = 0;
         status == ONWARD_OK && (candidate = onward_framework_candidate(endpoint->framework, i));
         i++)
        if (strcmp(candidate->component->name, over) == 0)
            endpoint->lower = candidate->component->ops;
    if (!endpoint->lower)
        return onward_fail(ONWARD_ERR_NOT_FOUND, "it needs %s; add that to the list `btl`", over);
    return endpoint->lower->open(&endpoint->setup, true, opened);
}

static int layered_open(const struct onward_btl_setup *setup, bool named,
                        struct onward_btl_endpoint *opened)
{
    (void)named;
    struct endpoint *endpoint =
        calloc(1, sizeof *endpoint + (size_t)setup->size * sizeof(struct link));
    if (!endpoint)
        return onward_fail_errno("cannot open");
    endpoint->upper = setup;
    endpoint->setup = *setup;
    endpoint->setup.owner = endpoint;
    endpoint->setup.deliver = deliver;
    endpoint->setup.sent = sent;
    endpoint->setup.lost = lost;
    int status = open_lower(endpoint, opened);
    if (status != ONWARD_OK) {
        onward_framework_close(endpoint->framework);
        free(endpoint);
        return status;
    }
    endpoint->state = opened->state;
    opened->state = endpoint;
    return ONWARD_OK;
}

static int layered_connect(void *state, int peer, struct onward_blob address, void **link)
{
    struct endpoint *endpoint = state;
    endpoint->links[peer].lower = endpoint->lower;
    *link = &endpoint->links[peer];
    return endpoint->lower->connect(endpoint->state, peer, address, &endpoint->links[peer].link);
}

static int layered_send(void *state, struct onward_header header, const void *payload,
                        size_t length, unsigned flags)
{
    const struct link *link = state;
    return link->lower->send(link->link, flip(header), payload, length, flags);
}

static int layered_poll(void *state, enum onward_direction direction)
{
    const struct endpoint *endpoint = state;
    return endpoint->lower->poll(endpoint->state, direction);
}

static int layered_arm(void *state)
{
    const struct endpoint *endpoint = state;
    return endpoint->lower->arm(endpoint->state);
}

static void layered_disconnect(void *state)
{
    const struct link *link = state;
    link->lower->disconnect(link->link);
}

static void layered_close(void *state)
{
    struct endpoint *endpoint = state;
    endpoint->lower->close(endpoint->state);
    onward_framework_close(endpoint->framework);
    free(endpoint);
}

static bool layered_reaches(enum onward_distance distance, bool named)
{
    return named && distance == ONWARD_SAME_HOST;
}

static const struct onward_btl operations = {
    .size = sizeof operations,
    .reaches = layered_reaches,
    .open = layered_open,
    .connect = layered_connect,
    .send = layered_send,
    .poll = layered_poll,
    .arm = layered_arm,
    .disconnect = layered_disconnect,
    .close = layered_close,
};

static const struct onward_param params[] = {
    {"over", ONWARD_PARAM_STRING, &over, "sm", .level = 9, .help = "The transport beneath"},
    {0},
};

ONWARD_COMPONENT(btl, layered) = {
    .abi = ONWARD_COMPONENT_ABI,
    .framework = "btl",
    .name = "layered",
    .version = "1",
    .summary = "A transport over another",
    .priority = 90,
    .params = params,
    .ops = &operations,
};
