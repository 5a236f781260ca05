/* The component: opening an endpoint, and linking it to its peers. */
#include "sm.h"

#include <stdlib.h>

enum {
    RANKS_MAX = 1 << 26,
    /* The slots and the ring start half-way into a page, as far as can be from where large buffers
     * start. A copy is slow when its two addresses are close within their pages. */
    LOCATIONS_SIZE = sizeof(struct locations) / PAGE * PAGE + PAGE / 2,
    /* Beyond the usual length, some processors do better with a direct copy. */
    USUAL_RECORD = 56 << 10,
    LONGEST_RECORD = 64 << 10,
    SMALLEST_RING = 64 << 10,
    LARGEST_RING = 16 << 20,
    /* A rank may touch all its peers' rings, so they shrink until they add up to this. */
    RINGS_TOGETHER = 4 << 20,
};

_Static_assert(sizeof(struct locations) <= LOCATIONS_SIZE, "the locations fit");

struct sm_params sm_params;

/* Read in place of an inbox that is not mapped yet, and never written. */
static struct counters unmapped;

static uint32_t slots_for(uint32_t ring_size)
{
    return ring_size >= 256 << 10 ? SLOTS_MAX : ring_size / 512;
}

static size_t segment_size(uint32_t ring_size)
{
    return LOCATIONS_SIZE + slots_for(ring_size) * sizeof(struct slot) + ring_size +
           sizeof(struct control);
}

void sm_lay_out(struct inbox *inbox, const struct onward_segment *segment)
{
    inbox->slot_count = slots_for(inbox->ring_size);
    inbox->counters = &control_of(segment)->counters;
    inbox->waiting = control_of(segment)->waiting;
    inbox->slots = (void *)((char *)segment->base + LOCATIONS_SIZE);
    inbox->ring = (char *)(inbox->slots + inbox->slot_count);
}

static uint32_t choose_ring_size(const struct endpoint *endpoint)
{
    size_t size = SMALLEST_RING;
    while (2 * size <= (size_t)sm_params.ring_size &&
           2 * size * (size_t)endpoint->local_count <= RINGS_TOGETHER)
        size *= 2;
    return (uint32_t)size;
}

static size_t max_payload(const struct endpoint *endpoint)
{
    size_t quarter = endpoint->inbox.ring_size / 4, limit = (size_t)sm_params.eager_limit;
    limit = limit > LONGEST_RECORD ? USUAL_RECORD : limit;
    return limit < quarter ? limit : quarter;
}

int sm_map_home(struct link *link)
{
    int status = onward_segment_map(&link->address.home, &link->home);
    if (status != ONWARD_OK)
        return onward_fail(status, "cannot map rank %d's inbox: %s", link->peer,
                           onward_last_error());
    sm_lay_out(&link->inbox, &link->home);
    return ONWARD_OK;
}

static void sm_close(void *state)
{
    struct endpoint *endpoint = state;
    for (int i = 0; endpoint->links && i < endpoint->local_count; i++) {
        struct link *link = endpoint->links[endpoint->local_ranks[i]];
        if (link) {
            onward_segment_unmap(&link->inbox.segment);
            onward_segment_unmap(&link->home);
            free(link);
        }
    }
    onward_event_remove(endpoint->stall.timer);
    onward_doorbell_close(endpoint->doorbell);
    sm_unmap_buffers(endpoint);
    sm_free_stragglers(endpoint);
    onward_segment_unmap(&endpoint->inbox.segment);
    onward_segment_unmap(&endpoint->home);
    free(endpoint->local_ranks);
    free(endpoint->links);
    free(endpoint->staging);
    free(endpoint);
}

static bool list_local_ranks(struct endpoint *endpoint)
{
    const struct onward_btl_setup *setup = endpoint->setup;
    endpoint->links = calloc((size_t)setup->size, sizeof(struct link *));
    endpoint->local_ranks = calloc((size_t)setup->size, sizeof *endpoint->local_ranks);
    for (int rank = 0; endpoint->local_ranks && rank < setup->size; rank++) {
        if (rank == setup->rank)
            endpoint->local_index = endpoint->local_count;
        if (setup->hosts[rank] == setup->hosts[setup->rank])
            endpoint->local_ranks[endpoint->local_count++] = rank;
    }
    return endpoint->links && endpoint->local_ranks;
}

static int make_home(struct endpoint *endpoint, struct address *address)
{
    struct inbox *inbox = &endpoint->inbox;
    if (!list_local_ranks(endpoint))
        return onward_fail_errno("cannot make shared memory");
    if (endpoint->local_count > LOCAL_RANKS_MAX)
        return onward_fail(ONWARD_ERR_UNSUPPORTED, "it serves at most %d ranks on a host",
                           LOCAL_RANKS_MAX);
    inbox->ring_size = choose_ring_size(endpoint);
    int status = onward_segment_create(segment_size(inbox->ring_size), &endpoint->home);
    if (status == ONWARD_OK)
        status =
            onward_doorbell_open(endpoint->setup->context, &endpoint->doorbell, &address->doorbell);
    if (status != ONWARD_OK)
        return status;
    sm_lay_out(inbox, &endpoint->home);
    atomic_store(&inbox->counters->armed, 1); /* the first ring starts the timer for stalls */
    endpoint->gate.word = (const uint64_t *)&inbox->slots[0].label;
    address->home = endpoint->home.name;
    address->ring_size = inbox->ring_size;
    return sm_watch_for_stalls(endpoint);
}

static void *allocate_apart(size_t size)
{
    return aligned_alloc(APART, (size + APART - 1) / APART * APART);
}

static int sm_open(const struct onward_btl_setup *setup, bool named,
                   struct onward_btl_endpoint *opened)
{
    (void)named;
    if (setup->size > RANKS_MAX)
        return onward_fail(ONWARD_ERR_UNSUPPORTED, "it serves jobs of at most %d ranks", RANKS_MAX);
    struct endpoint *endpoint = allocate_apart(sizeof *endpoint);
    if (!endpoint)
        return onward_fail_errno("cannot make shared memory");
    *endpoint = (struct endpoint){.setup = setup};
    onward_list_init(&endpoint->stragglers);
    onward_list_init(&endpoint->blocked);
    onward_list_init(&endpoint->transfers.sending);
    onward_list_init(&endpoint->transfers.receiving);
    struct address address = {0};
    int status = make_home(endpoint, &address);
    if (status != ONWARD_OK) {
        sm_close(endpoint);
        return status;
    }
    endpoint->max_payload = max_payload(endpoint);
    *opened = (struct onward_btl_endpoint){.state = endpoint,
                                           .gate = &endpoint->gate,
                                           .max_payload = endpoint->max_payload,
                                           .address_length = sizeof address};
    memcpy(opened->address, &address, sizeof address);
    return ONWARD_OK;
}

static int check_address(const struct endpoint *endpoint, int peer, const struct address *address)
{
    uint64_t size = address->ring_size;
    /* Beyond the end of its segment, a write would harm another. */
    if (size < SMALLEST_RING || size > LARGEST_RING || (size & (size - 1)) != 0 ||
        address->home.length != segment_size((uint32_t)size))
        return onward_fail(ONWARD_ERR_PROTOCOL, "rank %d's address makes no sense", peer);
    if (!onward_segment_reachable(&address->home))
        return onward_fail(ONWARD_ERR_UNREACHABLE,
                           "rank %d shares no memory with this one; if their network namespaces "
                           "differ, start them with onward-run",
                           peer);
    if (size / 4 < endpoint->max_payload)
        return onward_fail(ONWARD_ERR_PARAM,
                           "rank %d's ring is too small for this rank's fragments; give every rank "
                           "the same btl_sm_ring_size",
                           peer);
    return ONWARD_OK;
}

/* Mapping every peer now would cost a host the square of its ranks. */
static int sm_connect(void *state, int peer, struct onward_blob blob, void **connected)
{
    struct endpoint *endpoint = state;
    struct address address = {0};
    if (blob.length == sizeof address)
        memcpy(&address, blob.data, sizeof address);
    int status = check_address(endpoint, peer, &address);
    if (status != ONWARD_OK)
        return status;
    struct link *link = allocate_apart(sizeof *link);
    if (!link)
        return onward_fail_errno("cannot connect to rank %d", peer);
    *link =
        (struct link){.inbox = {.counters = &unmapped, .ring_size = (uint32_t)address.ring_size},
                      .rank = endpoint->setup->rank,
                      .peer = peer,
                      .denied = !sm_params.single_copy,
                      .endpoint = endpoint,
                      .address = address,
                      .their_class = -1};
    onward_list_init(&link->blocked);
    *connected = endpoint->links[peer] = link;
    return ONWARD_OK;
}

static void sm_disconnect(void *state)
{
    struct link *link = state;
    link->dead = true;
    onward_list_remove(&link->blocked);
    sm_revoke_sends(link);
    sm_revoke_receives(link);
    sm_wake(link);
}

static bool sm_reaches(enum onward_distance distance, bool named)
{
    (void)named;
    return distance == ONWARD_SAME_HOST;
}

static const struct onward_btl btl = {
    .size = sizeof btl,
    .traits = ONWARD_BTL_SHARES_MEMORY | ONWARD_BTL_UNPACKS,
    .reaches = sm_reaches,
    .open = sm_open,
    .connect = sm_connect,
    .send = sm_send,
    .poll = sm_poll,
    .arm = sm_arm,
    .bulk_receive = sm_bulk_receive,
    .bulk_send = sm_bulk_send,
    .disconnect = sm_disconnect,
    .close = sm_close,
    .send_packed = sm_send_packed,
    .pipeline = sm_pipeline,
};

static const struct onward_param params[] = {
    {"single_copy", ONWARD_PARAM_BOOL, &sm_params.single_copy, "true", .level = 3,
     .help = "Let large messages be copied with process_vm_readv and process_vm_writev"},
    {"way", ONWARD_PARAM_CHOICE, &sm_params.way, "auto", .choices = "auto,ring,split,pull",
     .level = 5,
     .help = "How large messages move: through the ring, by one copy of which each rank does half, "
             "or by one that the receiver does; auto times them as the program runs"},
    {"eager_limit", ONWARD_PARAM_SIZE, &sm_params.eager_limit, "128KiB",
     .min = ONWARD_BTL_FRAGMENT_MIN, .max = ONWARD_BTL_PIPELINE_MAX, .level = 4,
     .help = "The longest message that is sent before its receive is known to be posted. One that "
             "does not fit a fragment, normally 56KiB, goes so only while the ring is the fastest "
             "way"},
    {"patience", ONWARD_PARAM_DURATION, &sm_params.patience, "20us", .level = 6,
     .help = "How long a large transfer stands still before the other rank counts as busy"},
    {"ring_size", ONWARD_PARAM_SIZE, &sm_params.ring_size, "512KiB", .min = SMALLEST_RING,
     .max = LARGEST_RING, .level = 5,
     .help = "The most room for data in a rank's inbox, rounded down to a power of two; less is "
             "used where a host's rings would exceed 4MiB together"},
    {"stall_timeout", ONWARD_PARAM_DURATION, &sm_params.stall_timeout, "50ms",
     .min = ONWARD_MICROSECOND, .level = 6,
     .help = "How long a sender may stop in the middle of a message before the others go round it"},
    {"inbox_life", ONWARD_PARAM_INT, &sm_params.inbox_life, "1073741824", .min = 1, .max = 1 << 30,
     .level = 9,
     .help = "After how many records an inbox is replaced, so that its counters never wrap"},
    {0},
};

ONWARD_COMPONENT(btl, sm) = {
    .abi = ONWARD_COMPONENT_ABI,
    .framework = "btl",
    .name = "sm",
    .version = PACKAGE_VERSION,
    .summary = "Shared memory between the ranks of a host",
    .priority = 80,
    .params = params,
    .ops = &btl,
};
