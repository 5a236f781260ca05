/* What a window's target receives, with accesses of its own in flight. The input is a script for
 * the program, a mock transport, and two peers that may say anything. The window's memory and each
 * buffer come from malloc(), so that the sanitizer sees any access outside them. */
#include "fuzz.h"
#include "rma/window.h"

enum { RANKS = 3, SLOTS = 8, PAYLOAD = ONWARD_BTL_FRAGMENT_MIN, LENGTH = 3000 };

struct slot {
    onward_request *request;
    void *memory; /* NULL unless the access is pending */
};

static struct input input;
static struct ow_peers *peers;
static onward_window *window;
static char *exposed;
static struct slot slots[SLOTS];
static int answers[RANKS];

static int mock_send(void *answer, struct onward_header header, const void *payload, size_t length,
                     unsigned flags)
{
    (void)header, (void)flags;
    assert(length <= PAYLOAD);
    touch(payload, length);
    return *(int *)answer;
}

static size_t some_length(void)
{
    static const size_t lengths[] = {0,   1,       2,          8,      16,        24,
                                     512, PAYLOAD, LENGTH - 8, LENGTH, LENGTH + 1};
    return lengths[pick(&input, COUNT(lengths))];
}

/* Any word at all, but mostly one that means something. */
static uint64_t some_word(void)
{
    uint64_t word;
    switch (pick(&input, 4)) {
    case 0:
        return some_length();
    case 1:
        return (uintptr_t)exposed + some_length();
    case 2:
        return -(uint64_t)some_length();
    default:
        take(&input, &word, sizeof word);
        return word;
    }
}

static void hear_fragment(int rank)
{
    uint64_t words[PAYLOAD / sizeof(uint64_t)] = {0};
    struct ow_rma_header header = {pick(&input, 16), pick(&input, 64)};
    header.operation = ONWARD_PREDEFINED(pick(&input, 2), pick(&input, 2));
    header.window = pick(&input, 16) ? window->id : (uint32_t)some_word();
    header.word = some_word();
    size_t length =
        (some_length() + sizeof(struct onward_extent) * pick(&input, 3)) % (PAYLOAD + 1);
    for (size_t i = 0; i < 8 && i * sizeof *words < length; i++)
        words[i] = some_word();
    char *unaligned = malloc(1 + length);
    memcpy(unaligned + 1, words, length);
    ow_deliver(peers, rank, ow_rma_encode(header), unaligned + 1, length);
    free(unaligned);
}

/* The transport's turn, which comes in a callback. */
static int transport_acts(onward_callback *self, void *unused)
{
    (void)unused;
    onward_callback_activate(self, false);
    int rank = 1 + (int)pick(&input, RANKS - 1);
    unsigned action = pick(&input, 32);
    if (action == 0)
        ow_peer_lost(peers, rank, "the script says so");
    else if (action < 4)
        answers[rank] = pick(&input, 2) ? ONWARD_OK : ONWARD_AGAIN;
    else
        hear_fragment(rank);
    return 1;
}

static void on_complete(const struct onward_result *result, void *argument)
{
    struct slot *slot = argument;
    (void)result;
    free(slot->memory);
    slot->memory = NULL;
    onward_request_free(slot->request);
}

static void start_access(struct slot *slot)
{
    size_t length = some_length();
    struct onward_access access = {pick(&input, ONWARD_COMPARE_SWAP + 1), .element = 1};
    access.rank = 1 + (int)pick(&input, RANKS - 1);
    access.expected = slot->memory = calloc(length + 1, 1);
    if (ow_verb_writes(access.verb))
        access.in = (struct onward_buffer){slot->memory, length};
    if (pick(&input, 2))
        access.out = (struct onward_buffer){slot->memory, length};
    if (onward_access_start(window, &access, &slot->request) == ONWARD_OK) {
        assert(onward_request_then(slot->request, on_complete, slot) == ONWARD_OK);
    } else {
        free(slot->memory);
        slot->memory = NULL;
    }
}

static void program_acts(void)
{
    struct slot *slot = &slots[pick(&input, SLOTS)];
    struct ow_member *member = &window->members[1 + pick(&input, RANKS - 1)];
    unsigned action = pick(&input, 8);
    if (action == 0)
        ow_signal(window, member, pick(&input, 2) ? OW_FLUSH : OW_LOCK, ONWARD_LOCK_SHARED);
    else if (action == 1)
        onward_notice_wait(window, ONWARD_ANY_SOURCE, pick(&input, ONWARD_NOTICE_TAGS), 0, NULL);
    else if (action == 2)
        onward_context_report(window->context);
    else if (!slot->memory)
        start_access(slot);
}

static void add(const void *left, const void *right, void *out, size_t count, void *element)
{
    for (size_t i = 0; i < count * (uintptr_t)element; i++)
        ((uint8_t *)out)[i] = ((const uint8_t *)left)[i] + ((const uint8_t *)right)[i];
}

static const struct onward_reduction *find_operation(unsigned operation)
{
    static const struct onward_reduction sums[] = {{add, 1, .state = (void *)1},
                                                   {add, 12, .state = (void *)12}};
    return operation < COUNT(sums) ? &sums[operation] : NULL;
}

/* Rank 1 shares this rank's controls, and rank 2 does not. */
static void make_window(onward_context *context, char *controls)
{
    assert(ow_window_new(context, 0, RANKS, &window) == ONWARD_OK);
    window->dynamic = pick(&input, 2);
    window->find_operation = find_operation;
    for (int rank = 0; rank < RANKS; rank++) {
        struct ow_member *member = &window->members[rank];
        member->job_rank = rank;
        member->length = window->dynamic ? 0 : LENGTH;
        if (rank < 2)
            ow_control_init(member->control = (void *)(controls + rank * ow_control_size(RANKS)),
                            RANKS);
    }
    window->self->path = OW_BY_MAPPING;
    window->self->mapped = window->dynamic ? 0 : (uintptr_t)exposed;
    assert(ow_window_index(window) == ONWARD_OK);
    if (window->dynamic)
        assert(onward_window_attach(window, exposed, 16) == ONWARD_OK &&
               onward_window_attach(window, exposed + 16, LENGTH - 16) == ONWARD_OK);
}

static onward_context *make_context(void)
{
    static struct ow_transport mock;
    static onward_framework *progress, *messages;
    if (!progress)
        assert(onward_framework_open(&onward_progress_framework, &progress) == ONWARD_OK &&
               onward_framework_open(&ow_message_framework, &messages) == ONWARD_OK);
    struct onward_btl_setup setup = {.size = RANKS};
    assert(ow_context_new(ONWARD_THREAD_SINGLE, &setup.context) == ONWARD_OK);
    onward_context_set_yield(setup.context, false);
    assert(ow_peers_create(&setup, true, &peers) == ONWARD_OK);
    peers->routes.to = calloc(RANKS, sizeof(struct ow_route));
    for (int rank = 0; rank < RANKS; rank++) {
        answers[rank] = ONWARD_OK;
        peers->routes.to[rank] = (struct ow_route){mock_send, &answers[rank], PAYLOAD, &mock};
    }
    return setup.context;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    input = (struct input){data, size};
    onward_context *context = make_context();
    char *controls = ow_alloc_lines(2 * ow_control_size(RANKS));
    exposed = calloc(LENGTH, 1);
    make_window(context, controls);
    onward_callback *transport;
    struct onward_callback_spec spec = {.poll = transport_acts, .hook = true};
    assert(onward_callback_add(context, &spec, &transport) == ONWARD_OK);
    while (input.left > 0) {
        if (pick(&input, 4) == 0) {
            program_acts();
        } else {
            onward_callback_activate(transport, true);
            onward_progress(context);
        }
    }
    onward_context_destroy(context);
    for (size_t i = 0; i < SLOTS; i++)
        assert(!slots[i].memory);
    free(exposed);
    free(controls);
    return 0;
}
