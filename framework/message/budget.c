/* The budget for messages that come before their receives. Each peer has a window of it as credit.
 * Programs that rely on more buffering would deadlock, so a window doubles when its sender has been
 * held for a second while this rank is in the library and takes nothing from it. */
#include "message/messenger.h"

enum { TICKS_TO_GROW = 4, SMALLEST_WINDOW = 128 << 10 };
#define TICK (ONWARD_SECOND / TICKS_TO_GROW)

static int64_t budget, budget_limit;

static const struct onward_param params[] = {
    {"budget", ONWARD_PARAM_SIZE, &budget, "16MiB", .max = INT64_C(1) << 50, .level = 3,
     .help = "Memory for messages that arrive before their receives, shared evenly among the "
             "senders; each gets at least 128KiB"},
    {"budget_limit", ONWARD_PARAM_SIZE, &budget_limit, "2GiB", .max = INT64_C(1) << 50, .level = 3,
     .help = "How far that budget may grow for a program that would otherwise deadlock"},
    {0},
};

const struct onward_framework_spec ow_message_framework = {
    .name = "message",
    .help = "Matching and flow control",
    .params = params,
    .no_components = true,
};

static void grow(struct ow_messenger *messenger, int rank)
{
    struct ow_peer *peer = &messenger->peers[rank];
    size_t left =
        messenger->budget < (size_t)budget_limit ? (size_t)budget_limit - messenger->budget : 0;
    size_t grant = OW_MIN(peer->window, left);
    if (grant == 0 && !messenger->told_of_limit)
        onward_log("rank %d is waiting to send, and the %zu MiB for messages without a receive are "
                   "spent; post the receives sooner, or raise message_base_budget_limit",
                   rank, messenger->budget >> 20);
    if (grant > 0 && !messenger->told_of_growth)
        onward_log("rank %d has waited a second for its messages to be received, so more of them "
                   "will be buffered; post the receives sooner, or raise message_base_budget",
                   rank);
    *(grant ? &messenger->told_of_growth : &messenger->told_of_limit) = true;
    messenger->budget += grant;
    peer->window += grant;
    peer->owed += grant;
}

/* What peers are owed goes first to their held messages, in order. */
static void fetch_held(struct ow_messenger *messenger)
{
    ONWARD_LIST_EACH (node, &messenger->matcher.arrivals) {
        onward_message *message = ONWARD_CONTAINER(node, onward_message, waiting.node);
        struct ow_peer *peer = &messenger->peers[message->peer];
        size_t charge = message->offer.length + OW_OVERHEAD;
        if (!message->offer.starved || peer->quiet_ticks < TICKS_TO_GROW || charge > peer->owed)
            continue;
        peer->owed -= charge;
        peer->starved--;
        message->charge = charge;
        message->offer.starved = false;
        ow_fetch(message, ow_on_fetched);
    }
}

static int on_tick(onward_event *timer, unsigned ready, void *argument)
{
    struct ow_messenger *messenger = argument;
    const onward_context *context = messenger->context;
    bool in_library = !context->helping || context->waiting > 0;
    int size = messenger->routes.setup.size, grown = 0;
    (void)ready;
    messenger->budget_ticking = false;
    for (int rank = 0; rank < size; rank++) {
        struct ow_peer *peer = &messenger->peers[rank];
        if (!peer->starved || peer->health != OW_ALIVE)
            continue;
        messenger->budget_ticking = !messenger->told_of_limit;
        peer->quiet_ticks = in_library ? peer->quiet_ticks + 1 : 0;
        if (peer->quiet_ticks == TICKS_TO_GROW) {
            grow(messenger, rank);
            grown++;
        }
    }
    if (grown)
        fetch_held(messenger);
    for (int rank = 0; grown && rank < size; rank++) {
        if (messenger->peers[rank].quiet_ticks == TICKS_TO_GROW) {
            messenger->peers[rank].quiet_ticks = 0;
            ow_return_credit(messenger, rank);
        }
    }
    if (messenger->budget_ticking)
        onward_timer_set(timer, TICK);
    return grown;
}

void ow_note_starved(struct ow_messenger *messenger, int rank)
{
    struct ow_peer *peer = &messenger->peers[rank];
    if (peer->starved++ == 0)
        peer->quiet_ticks = 0;
    if (!messenger->budget_ticking)
        onward_timer_set(messenger->budget_timer, TICK);
    messenger->budget_ticking = true;
}

int ow_budget_init(struct ow_messenger *messenger)
{
    int size = messenger->routes.setup.size;
    int64_t window = OW_MAX(budget / size, SMALLEST_WINDOW);
    for (int rank = 0; rank < size; rank++) {
        messenger->peers[rank].credit = window;
        messenger->peers[rank].window = (size_t)window;
    }
    messenger->budget = (size_t)budget;
    return onward_timer_add(messenger->context, ONWARD_PASSIVE, on_tick, messenger,
                            &messenger->budget_timer);
}
