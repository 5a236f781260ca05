/* The wire decoder, with operations in flight. The input is a script for three parties: the
 * program, a mock transport, and two peers that may say anything. A buffer is freed as soon as its
 * request completes, so that the sanitizer sees any later use. */
#include "active/active.h"
#include "fuzz.h"
#include "message/messenger.h"

enum { RANKS = 3, SLOTS = 16, PAYLOAD = ONWARD_BTL_FRAGMENT_MIN, TAGS = 3 };

struct slot {
    onward_request *request;
    struct onward_buffer buffer;
    bool pending;
};

struct link {
    int answer;
    bool disconnected;
    size_t queued;
    uint64_t id; /* the last that this peer was told */
    struct onward_list bulks;
};

static struct input input;
static struct ow_peers *peers;
static onward_group world;
static struct slot slots[SLOTS];
static struct link links[RANKS];

static int mock_send(void *state, struct onward_header header, const void *payload, size_t length,
                     unsigned flags)
{
    struct link *link = state;
    unsigned kind = header.words[0] & 0xff;
    (void)flags;
    assert(!link->disconnected && length <= PAYLOAD);
    touch(payload, length);
    if (kind == OW_RTS || kind == OW_ACTIVE_RTS)
        memcpy(&link->id, payload, sizeof link->id);
    else if (kind == OW_CTS)
        link->id = header.words[1];
    link->queued += link->answer == ONWARD_BTL_QUEUED;
    return link->answer;
}

static int mock_bulk(void *state, struct onward_bulk *bulk)
{
    struct link *link = state;
    assert(!link->disconnected && bulk->length > 0);
    touch(bulk->data, bulk->length);
    if (link->answer < ONWARD_OK)
        return link->answer;
    onward_list_append(&link->bulks, &bulk->node);
    return ONWARD_OK;
}

static size_t mock_pipeline(void *state, size_t length, unsigned flags)
{
    size_t pieces[] = {0, PAYLOAD, length};
    (void)state, (void)flags;
    return pieces[pick(&input, COUNT(pieces))];
}

static void mock_disconnect(void *state)
{
    struct link *link = state;
    link->disconnected = true;
    link->queued = 0;
    onward_list_init(&link->bulks);
}

static size_t some_length(void)
{
    static const size_t lengths[] = {0,  1,  2,   8,       20,          24,   32,   40,
                                     64, 65, 128, PAYLOAD, PAYLOAD + 1, 3000, 70000};
    return lengths[pick(&input, COUNT(lengths))];
}

/* Any word at all, but mostly one that means something. */
static uint64_t some_word(const struct link *link)
{
    uint64_t word;
    switch (pick(&input, 5)) {
    case 0:
        return some_length();
    case 1:
        return link->id;
    case 2:
        return (uint64_t)pick(&input, 4) << 32 | pick(&input, SLOTS);
    case 3:
        return ow_key(0, (int)(link - links), (int)pick(&input, TAGS)).who;
    default:
        take(&input, &word, sizeof word);
        return word;
    }
}

static void hear_fragment(int rank)
{
    uint64_t words[PAYLOAD / sizeof(uint64_t)] = {0};
    enum ow_kind kind = pick(&input, OW_KINDS + 1);
    uint64_t space = pick(&input, 2 * OW_FIRST_FREE_ID);
    struct onward_header header = ow_header(kind, space, some_word(&links[rank]));
    size_t length = some_length() % (PAYLOAD + 1);
    for (size_t i = 0; i < 4 && i * sizeof *words < length; i++)
        words[i] = some_word(&links[rank]);
    char *unaligned = malloc(1 + length);
    memcpy(unaligned + 1, words, length);
    ow_deliver(peers, rank, header, unaligned + 1, length);
    free(unaligned);
}

/* A sound RTS, which chance would seldom make. Any fragment may then name its send. */
static void hear_pipelined_rts(int rank)
{
    struct ow_rts rts = {.id = UINT64_C(1) << 32 | pick(&input, 3), .length = some_length()};
    rts.where = pick(&input, 2) ? OW_FRAGMENTS_FOLLOW : OW_BULK_FOLLOWS;
    struct ow_key key = ow_key(OW_WORLD_ID, rank, (int)pick(&input, TAGS));
    links[rank].id = rts.id;
    ow_deliver(peers, rank, ow_header(OW_RTS, key.space, key.who), &rts, sizeof rts);
}

/* The transport's turn, which comes in a callback. */
static int transport_acts(onward_callback *self, void *unused)
{
    static const int answers[] = {ONWARD_OK, ONWARD_AGAIN, ONWARD_BTL_QUEUED, ONWARD_ERR_SYSTEM};
    (void)unused;
    onward_callback_activate(self, false);
    int rank = 1 + (int)pick(&input, RANKS - 1);
    struct link *link = &links[rank];
    unsigned action = pick(&input, 12);
    if (link->disconnected)
        return 0;
    if (action == 0) {
        link->answer = answers[pick(&input, COUNT(answers))];
    } else if (action == 1 && link->queued > 0) {
        link->queued--;
        ow_on_sent(peers, rank, 1);
    } else if (action == 2 && !onward_list_empty(&link->bulks)) {
        struct onward_bulk *bulk =
            ONWARD_CONTAINER(onward_list_pop(&link->bulks), struct onward_bulk, node);
        touch(bulk->data, bulk->length);
        peers->routes.setup.bulk_done(peers, bulk);
    } else if (action == 3) {
        ow_peer_lost(peers, rank, "the script says so");
    } else if (action == 4) {
        /* Spends the credit, which would take a long script otherwise. */
        ow_peer(peers, rank)->spent = ow_peer(peers, rank)->limit;
    } else if (action == 5) {
        hear_pipelined_rts(rank);
    } else {
        hear_fragment(rank);
    }
    return 1;
}

static void pack(const struct onward_buffer *from, size_t offset, void *piece, size_t length)
{
    assert(offset % ONWARD_PIECE_ALIGNMENT == 0);
    memcpy(piece, (char *)from->state + offset, length);
}

static void unpack(const struct onward_buffer *to, size_t offset, const void *piece, size_t length)
{
    assert(offset % ONWARD_PIECE_ALIGNMENT == 0);
    memcpy((char *)to->state + offset, piece, length);
}

static void on_complete(const struct onward_result *result, void *argument)
{
    struct slot *slot = argument;
    assert(slot->pending && result->length <= slot->buffer.length);
    /* A program may index by the source and tag of what it has received. */
    assert(result->status != ONWARD_OK ||
           (result->source >= 0 && result->source < RANKS && result->tag >= 0));
    slot->pending = false;
    free(slot->buffer.state);
    onward_request_free(slot->request);
}

static char own_buffer[2000];

/* A peer may name any length, which only the receiver's own buffer can bound. */
static bool buffer_for(const struct onward_active *message, void *argument,
                       struct onward_buffer *buffer)
{
    (void)argument;
    touch(message->header, message->header_length);
    *buffer = (struct onward_buffer){own_buffer, sizeof own_buffer};
    return message->length > ONWARD_ACTIVE_MAX || message->length % 3 == 0;
}

static int handler(const struct onward_active *message, void *argument)
{
    (void)argument;
    assert(
        message->source > 0 && message->source < RANKS &&
        (message->data == own_buffer || (uintptr_t)message->data % ONWARD_ACTIVE_ALIGNMENT == 0));
    touch(message->data, message->length);
    return ONWARD_OK;
}

static void start_operation(struct slot *slot)
{
    static const struct onward_layout layout = {pack, unpack};
    size_t length = some_length();
    void *memory = calloc(length + (length == 0), 1);
    slot->buffer = pick(&input, 2) ? (struct onward_buffer){NULL, length, &layout, memory}
                                   : (struct onward_buffer){memory, length, NULL, memory};
    int rank = 1 + (int)pick(&input, RANKS - 1), tag = (int)pick(&input, TAGS), status;
    unsigned kind = pick(&input, 5), wild = kind < 2 ? pick(&input, OW_CLASSES) : 0;
    rank = wild & OW_WILD_SOURCE ? ONWARD_ANY_SOURCE : rank;
    tag = wild & OW_WILD_TAG ? ONWARD_ANY_TAG : tag;
    onward_message *message;
    if (kind == 0 && onward_probe(&world, rank, tag, 0, NULL, &message) == ONWARD_OK)
        status = onward_irecv_message(message, &slot->buffer, &slot->request);
    else if (kind < 2)
        status = onward_irecv_buffer(&world, &slot->buffer, rank, tag, &slot->request);
    else if (kind == 2)
        status = onward_isend_active(world.context, memory, length, rank, 0, &slot->request);
    else
        status = onward_isend_buffer(&world, &slot->buffer, rank, tag,
                                     kind == 3 ? ONWARD_SYNCHRONOUS : 0, &slot->request);
    slot->pending = true;
    assert(status == ONWARD_OK && onward_request_then(slot->request, on_complete, slot) == 0);
}

static void program_acts(void)
{
    struct slot *slot = &slots[pick(&input, SLOTS)];
    unsigned action = pick(&input, 8);
    if (action == 0) {
        static const struct onward_active_spec spec = {handler, buffer_for};
        onward_active_set(world.context, pick(&input, TAGS), pick(&input, 2) ? &spec : NULL);
    } else if (action == 1) {
        onward_timer_set(peers->budget.timer, 0);
        onward_loop_add_users(world.context, 1);
        onward_progress(world.context);
        onward_loop_add_users(world.context, -1);
    } else if (action == 2) {
        onward_context_report(world.context);
    } else if (slot->pending) {
        onward_cancel(slot->request);
    } else {
        start_operation(slot);
    }
}

static onward_callback *set_up(void)
{
    static struct ow_transport mock = {.ops = {.bulk_receive = mock_bulk,
                                               .bulk_send = mock_bulk,
                                               .disconnect = mock_disconnect,
                                               .pipeline = mock_pipeline}};
    static onward_framework *progress, *messages;
    if (!progress)
        assert(onward_framework_open(&onward_progress_framework, &progress) == ONWARD_OK &&
               onward_framework_open(&ow_message_framework, &messages) == ONWARD_OK);
    struct onward_btl_setup setup = {.size = RANKS};
    assert(ow_context_new(ONWARD_THREAD_SINGLE, &setup.context) == ONWARD_OK);
    onward_context_set_yield(setup.context, false);
    struct ow_messenger *messenger;
    struct ow_active *active;
    assert(ow_peers_create(&setup, pick(&input, 2), &peers) == ONWARD_OK &&
           ow_messenger_create(peers, &messenger) == ONWARD_OK &&
           ow_active_create(peers, &active) == ONWARD_OK);
    peers->routes.to = calloc(RANKS, sizeof(struct ow_route));
    for (int rank = 0; rank < RANKS; rank++) {
        links[rank] = (struct link){0};
        onward_list_init(&links[rank].bulks);
        peers->routes.to[rank] = (struct ow_route){mock_send, &links[rank], PAYLOAD, &mock};
    }
    world = (onward_group){setup.context, messenger, OW_WORLD_ID, .peer_count = RANKS};
    onward_callback *hook;
    struct onward_callback_spec spec = {.poll = transport_acts, .hook = true};
    assert(onward_callback_add(setup.context, &spec, &hook) == ONWARD_OK);
    return hook;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    input = (struct input){data, size};
    onward_callback *transport = set_up();
    bool peers_die = pick(&input, 2);
    while (input.left > 0) {
        if (pick(&input, 2)) {
            program_acts();
        } else {
            onward_callback_activate(transport, true);
            onward_progress(world.context);
        }
    }
    /* Either end must complete every request, whatever state it is in. */
    if (peers_die) {
        for (int rank = 1; rank < RANKS; rank++)
            ow_peer_lost(peers, rank, "the script is over");
        while (onward_progress(world.context) != 0) {
        }
    } else {
        onward_context_destroy(world.context);
    }
    for (size_t i = 0; i < SLOTS; i++)
        assert(!slots[i].pending);
    if (peers_die)
        onward_context_destroy(world.context);
    return 0;
}
