/* btl_mx: a transport for NICs that take posted sends and receives. */
#include "engine.h"

#include <stdio.h>
#include <stdlib.h>

struct settings settings;

/* In the order of the choices of btl_mx_driver, after `any`. */
static const struct nic_driver *const drivers[2] = {
#ifdef WITH_MYRINET
    [0] = &myrinet_driver,
#endif
#ifdef WITH_FABRIC
    [1] = &fabric_driver,
#endif
};

static const struct onward_param params[] = {
    {"driver", ONWARD_PARAM_CHOICE, &settings.driver, "any", .choices = "any,myrinet,libfabric",
     .level = 3, .help = "The library that drives the network; any tries each that was built"},
    {"provider", ONWARD_PARAM_LIST, &settings.providers, "cxi,efa,opx,psm2,gni,verbs,psm3,net,tcp",
     .level = 2,
     .help = "The libfabric providers to try, in order; software ones only if btl names mx"},
    {"domain", ONWARD_PARAM_STRING, &settings.domain, "", .level = 2,
     .help = "The libfabric domain (device or interface); if empty, the nearest that suits"},
    {"proof_timeout", ONWARD_PARAM_DURATION, &settings.proof_timeout, "10s",
     .min = ONWARD_MILLISECOND, .max = 86400 * ONWARD_SECOND, .level = 3,
     .help = "How long a peer that polls has to answer over the fabric, before that is given up"},
    {"timeout", ONWARD_PARAM_DURATION, &settings.timeout, "60s", .max = 86400 * ONWARD_SECOND,
     .level = 3,
     .help = "Over a software provider, how long a peer's host may be unreachable; 0 is for ever"},
    {"silence_limit", ONWARD_PARAM_DURATION, &settings.silence_limit, "0", .level = 4,
     .help = "How long a peer may leave traffic unanswered, even if it computes; 0 is for ever"},
    {"cell_size", ONWARD_PARAM_SIZE, &settings.cell_size, "16k", .min = 2048, .max = 1 << 20,
     .level = 5, .help = "Bytes in a cell, with a header of 32; the same on all ranks"},
    {"cells", ONWARD_PARAM_INT, &settings.cells, "256", .min = 1, .max = 1 << 16, .level = 5,
     .help = "Cells for sending"},
    {"peer_cells", ONWARD_PARAM_INT, &settings.peer_cells, "32", .min = 1, .max = 1 << 16,
     .level = 5, .help = "How many of them one peer may hold"},
    {"receives", ONWARD_PARAM_INT, &settings.receives, "64", .min = 1, .max = 1 << 16, .level = 5,
     .help = "Cells that are posted ahead for receiving"},
    {"piece_size", ONWARD_PARAM_SIZE, &settings.piece_size, "1m", .min = 4096, .max = 1 << 30,
     .level = 5, .help = "Bytes in each message of a large transfer; the same on all ranks"},
    {"devices", ONWARD_PARAM_STRING, &settings.devices, "/dev/{infiniband/uverbs,cxi,hfi1,kgni}*",
     .level = 7,
     .help = "Unless btl names mx, libfabric is loaded only if a file matches this pattern"},
    {0},
};

/* What peers learn of an endpoint. The address for detours follows. */
struct address {
    uint32_t version; /* also tells byte orders apart */
    uint32_t cell_size, piece_size, length, detour_length;
    union ip_address witness;
    char nic_name[NIC_NAME_MAX];
    uint8_t nic_address[NIC_ADDRESS_MAX]; /* only `length` bytes are sent */
};

static bool reaches(enum onward_distance distance, bool named)
{
    return distance == ONWARD_OTHER_HOST || (named && distance == ONWARD_SAME_HOST);
}

static void close_endpoint(void *state)
{
    struct engine *engine = state;
    liveness_stop(engine);
    shut_nic(engine);
    for (int rank = 0; rank < engine->setup->size; rank++) {
        struct link *link = engine->links[rank];
        if (link) {
            bulk_free(&link->pieces);
            detour_disconnect(link);
        }
        free(link);
    }
    detours_close(engine);
    bulk_free(&engine->free_pieces);
    regions_free(engine);
    free(engine->ops);
    free(engine->memory);
    free(engine);
}

static int open_nic(struct engine *engine, const struct nic_request *request)
{
    char reasons[1024] = "";
    int status = ONWARD_ERR_UNSUPPORTED;
    for (int i = 0; i < 2; i++) {
        if (!drivers[i] || (settings.driver && settings.driver != i + 1))
            continue;
        engine->driver = drivers[i];
        status = engine->driver->open(request, &engine->nic);
        if (status == ONWARD_OK)
            return status;
        size_t used = strlen(reasons);
        snprintf(reasons + used, sizeof reasons - used, "%s%s", used ? "; " : "",
                 onward_last_error());
    }
    return onward_fail(status, "%s", reasons);
}

static int check_limits(const struct nic *nic)
{
    if ((size_t)settings.receives > nic->max_receives)
        return onward_fail(ONWARD_ERR_PARAM, "%s takes %zu receives: lower btl_mx_receives",
                           nic->name, nic->max_receives);
    if ((size_t)settings.cell_size > nic->max_message ||
        (size_t)settings.piece_size > nic->max_message)
        return onward_fail(ONWARD_ERR_PARAM,
                           "%s takes messages of %zu bytes: lower btl_mx_piece_size and "
                           "btl_mx_cell_size",
                           nic->name, nic->max_message);
    return ONWARD_OK;
}

/* The poll does the work. The descriptor may stay readable until the next arming, and watching it
 * slows every arrival, so the watch is off in between. */
static int woken(onward_event *watch, unsigned ready, void *argument)
{
    (void)ready;
    struct engine *engine = argument;
    engine->wakeup_on = false;
    return onward_watch_change(watch, ONWARD_PASSIVE);
}

static int start(struct engine *engine, bool named)
{
    const struct onward_btl_setup *setup = engine->setup;
    struct nic_request request = {
        .size = setup->size, .named = named, .one_host = true, .cautious = setup->cautious};
    for (int rank = 0; rank < setup->size; rank++)
        request.one_host &= setup->hosts[rank] == setup->hosts[0];
    for (int rank = 0; rank < setup->rank; rank++)
        request.local_rank += setup->hosts[rank] == setup->hosts[setup->rank];
    engine->local_rank = request.local_rank;

    uint64_t secret[2];
    memcpy(secret, setup->secret, sizeof secret);
    engine->job = (struct wire_job){.token = secret[0] + (uint64_t)setup->context_id,
                                    .tag = (secret[1] & WIRE_JOB) | WIRE_BULK >> 1, /* never 0 */
                                    .size = setup->size};
    engine->next_piece = secret[1];
    request.key = (uint32_t)secret[1];

    int status = cells_create(engine, &request);
    if (status == ONWARD_OK)
        status = open_nic(engine, &request);
    if (status == ONWARD_OK)
        status = check_limits(engine->nic);
    if (status == ONWARD_OK)
        status = cells_register(engine);
    if (status == ONWARD_OK)
        status = regions_start(engine);
    if (status == ONWARD_OK)
        status = post_spent(engine);
    if (status == ONWARD_OK)
        status = liveness_start(engine);
    if (status == ONWARD_OK && engine->nic->fd >= 0)
        status = onward_watch_add(setup->context, engine->nic->fd, ONWARD_PASSIVE, woken, engine,
                                  &engine->wakeup);
    return status;
}

static int open_endpoint(const struct onward_btl_setup *setup, bool named,
                         struct onward_btl_endpoint *endpoint)
{
    if (setup->size > WIRE_RANKS)
        return onward_fail(ONWARD_ERR_UNSUPPORTED, "it serves at most %d ranks", WIRE_RANKS);
    struct engine *engine = calloc(1, sizeof *engine + (size_t)setup->size * sizeof(struct link *));
    if (!engine)
        return onward_fail_errno("allocating an endpoint");
    *engine = (struct engine){.setup = setup, .witness = -1};
    onward_list_init(&engine->free_cells);
    onward_list_init(&engine->spent);
    onward_list_init(&engine->blocked);
    onward_list_init(&engine->done[ONWARD_POLL_RECEIVE]);
    onward_list_init(&engine->done[ONWARD_POLL_SEND]);
    onward_list_init(&engine->free_pieces);
    onward_list_init(&engine->regions);
    onward_list_init(&engine->watched);
    int status = start(engine, named);
    if (status != ONWARD_OK) {
        close_endpoint(engine);
        return status;
    }

    const struct nic *nic = engine->nic;
    size_t length = offsetof(struct address, nic_address) + nic->address_length;
    struct onward_blob detour = detours_open(engine, ONWARD_BTL_ADDRESS_MAX - length);
    struct address address = {WIRE_VERSION,
                              (uint32_t)settings.cell_size,
                              (uint32_t)settings.piece_size,
                              (uint32_t)nic->address_length,
                              (uint32_t)detour.length,
                              nic->ip};
    memcpy(address.nic_name, nic->name, sizeof nic->name);
    memcpy(address.nic_address, nic->address, nic->address_length);
    endpoint->state = engine;
    endpoint->guessed = nic->guessed;
    endpoint->max_payload = (size_t)settings.cell_size - sizeof(struct wire_head);
    endpoint->address_length = length + detour.length;
    memcpy(endpoint->address, &address, length);
    memcpy(endpoint->address + length, detour.data, detour.length);
    if (setup->verbose)
        onward_log("mx: context %d uses %s on %s", setup->context_id, nic->name, nic->device);
    return ONWARD_OK;
}

static int read_address(const struct nic *nic, struct onward_blob blob, struct address *address)
{
    size_t fixed = offsetof(struct address, nic_address);
    if (blob.length >= fixed)
        memcpy(address, blob.data, fixed);
    if (address->version != WIRE_VERSION || address->length > NIC_ADDRESS_MAX ||
        blob.length - fixed != (uint64_t)address->length + address->detour_length)
        return onward_fail(ONWARD_ERR_PROTOCOL, "its btl_mx is of another version or byte order; "
                                                "use one installation of Onward on every host");
    if (strncmp(address->nic_name, nic->name, NIC_NAME_MAX) != 0)
        return onward_fail(
            ONWARD_ERR_UNREACHABLE,
            "it uses %.*s and this rank %s: set btl_mx_provider to one that both have",
            NIC_NAME_MAX, address->nic_name, nic->name);
    if (address->cell_size != settings.cell_size || address->piece_size != settings.piece_size)
        return onward_fail(ONWARD_ERR_PARAM,
                           "btl_mx_cell_size and btl_mx_piece_size must be the same on all ranks");
    memcpy(address->nic_address, (const char *)blob.data + fixed, address->length);
    return ONWARD_OK;
}

static int connect_peer(void *state, int peer, struct onward_blob blob, void **result)
{
    struct engine *engine = state;
    struct address address = {0};
    if (!engine->nic)
        return onward_fail(ONWARD_ERR_PEER_LOST, NIC_WAS_SHUT);
    int status = read_address(engine->nic, blob, &address);
    if (status == ONWARD_OK)
        status = engine->driver->connect(engine->nic, peer, address.nic_address, address.length);
    if (status != ONWARD_OK)
        return status;
    struct link *link = malloc(sizeof *link);
    if (!link)
        return onward_fail_errno("allocating a link");
    *link = (struct link){.engine = engine, .peer = peer, .witness = address.witness, .call = -1};
    onward_list_init(&link->pending);
    onward_list_init(&link->unposted);
    onward_list_init(&link->blocked);
    onward_list_init(&link->early);
    onward_list_init(&link->outgoing);
    onward_list_init(&link->pieces);
    onward_list_init(&link->watched);
    const char *end = (const char *)blob.data + blob.length;
    detour_connect(link, (struct onward_blob){end - address.detour_length, address.detour_length});
    *result = engine->links[peer] = link;
    return ONWARD_OK;
}

/* All that connect_peer() compares. A link does without a detour if need be. */
static bool fingerprint(void *state, char text[ONWARD_BTL_FINGERPRINT_MAX])
{
    const struct nic *nic = ((const struct engine *)state)->nic;
    snprintf(text, ONWARD_BTL_FINGERPRINT_MAX, "%d %d %s %zu %d %d", WIRE_VERSION, __BYTE_ORDER__,
             nic->name, nic->address_length, (int)settings.cell_size, (int)settings.piece_size);
    return true;
}

static void connect_later(void *state, int (*connect_now)(void *argument, int peer), void *argument)
{
    struct engine *engine = state;
    engine->connect_now = connect_now;
    engine->connect_argument = argument;
    detours_connect_later(engine);
}

static int check_settings(void)
{
    if (settings.driver && !drivers[settings.driver - 1])
        return onward_fail(ONWARD_ERR_PARAM,
                           "btl_mx_driver names a driver that was not built: configure with %s",
                           settings.driver == 1 ? "--with-mx" : "--with-libfabric");
    if (settings.timeout && settings.timeout < ONWARD_SECOND)
        return onward_fail(ONWARD_ERR_PARAM, "btl_mx_timeout must be at least 1s, or 0 for none");
    return ONWARD_OK;
}

static const struct onward_btl operations = {
    .size = sizeof operations,
    .traits = ONWARD_BTL_SEES_LOSS | ONWARD_BTL_PUTS | ONWARD_BTL_GETS,
    .reaches = reaches,
    .open = open_endpoint,
    .connect = connect_peer,
    .send = cells_send,
    .poll = cells_poll,
    .arm = cells_arm,
    .bulk_receive = bulk_receive,
    .bulk_send = bulk_send,
    .disconnect = link_disconnect,
    .close = close_endpoint,
    .expose = remote_expose,
    .withdraw = remote_withdraw,
    .put = remote_put,
    .get = remote_get,
    .prove = proof_step,
    .fingerprint = fingerprint,
    .connect_later = connect_later,
    .let_go = link_let_go,
};

ONWARD_COMPONENT(btl, mx) = {
    .abi = ONWARD_COMPONENT_ABI,
    .framework = "btl",
    .name = "mx",
    .version = PACKAGE_VERSION,
    .summary = "Fabrics, through libfabric or Myrinet Express",
    .priority = 40,
    .params = params,
    .open = check_settings,
    .ops = &operations,
};
