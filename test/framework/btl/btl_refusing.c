/* A transport that would be chosen first, but that one end of each pair refuses. */
#include <onward/component.h>

static bool opens, far;

static bool reaches(enum onward_distance distance, bool named)
{
    (void)named;
    return distance == (far ? ONWARD_OTHER_HOST : ONWARD_SAME_HOST);
}

static int open_endpoint(const struct onward_btl_setup *setup, bool named,
                         struct onward_btl_endpoint *endpoint)
{
    (void)named;
    *endpoint = (struct onward_btl_endpoint){(void *)setup, ONWARD_BTL_FRAGMENT_MIN};
    return opens ? ONWARD_OK : onward_fail(ONWARD_ERR_UNSUPPORTED, "there is no such device");
}

static int connect_peer(void *state, int peer, struct onward_blob address, void **link)
{
    const struct onward_btl_setup *setup = state;
    (void)address;
    *link = state;
    return peer < setup->rank
               ? ONWARD_OK
               : onward_fail(ONWARD_ERR_UNREACHABLE, "rank %d is out of reach", peer);
}

static int send_fragment(void *link, struct onward_header header, const void *payload,
                         size_t length, unsigned flags)
{
    (void)link, (void)header, (void)payload, (void)length, (void)flags;
    return onward_fail(ONWARD_ERR_STATE, "a refused transport was used");
}

static void close_endpoint(void *state)
{
    (void)state;
}

static const struct onward_btl btl = {.size = sizeof btl,
                                      .reaches = reaches,
                                      .open = open_endpoint,
                                      .connect = connect_peer,
                                      .send = send_fragment,
                                      .close = close_endpoint};

static const struct onward_param params[] = {
    {"opens", ONWARD_PARAM_BOOL, &opens, "true", .level = 9, .help = "Whether open() succeeds"},
    {"far", ONWARD_PARAM_BOOL, &far, "false", .level = 9, .help = "Whether it is for other hosts"},
    {0},
};

ONWARD_COMPONENT(btl, refusing) = {
    .abi = ONWARD_COMPONENT_ABI,
    .framework = "btl",
    .name = "refusing",
    .version = "1",
    .summary = "Refuses its peers",
    .priority = 90,
    .params = params,
    .ops = &btl,
};
