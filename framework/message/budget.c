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
    int64_t left = OW_MAX(budget_limit - messenger->budget, 0);
    int64_t grant = OW_MIN(peer->window, left);
    if (grant == 0 && !messenger->told_of_limit)
        onward_log("rank %d is waiting to send, and the %zu MiB for messages without a receive are "
                   "spent; post the receives sooner, or raise message_base_budget_limit",
                   rank, (size_t)messenger->budget >> 20);
    if (grant > 0 && !messenger->told_of_growth)
        onward_log("rank %d has waited a second for its messages to be received, so more of them "
                   "will be buffered; post the receives sooner, or raise message_base_budget",
                   rank);
    *(grant ? &messenger->told_of_growth : &messenger->told_of_limit) = true;
    messenger->budget += grant;
    peer->window += grant;
    peer->owed += grant;
}

static onward_message *first_starved(const struct ow_peer *peer)
{
    if (onward_list_empty(&peer->starved) || peer->health != OW_ALIVE)
        return NULL;
    return ONWARD_CONTAINER(peer->starved.next, onward_message, starving);
}

static void fetch(struct ow_peer *peer, onward_message *message)
{
    onward_list_remove(&message->starving);
    message->offer.starved = false;
    message->charge = ow_charge(message->offer.length);
    peer->owed -= message->charge;
    peer->kept += message->charge;
    ow_fetch(message, ow_on_fetched);
}

/* Their sender had not seen its credit, or has got it since. It cannot take an offer back, so the
 * charge comes out of its next credit. */
int ow_feed_starved(struct ow_peer *peer)
{
    int fed = 0;
    for (; first_starved(peer) && peer->kept < peer->window / 4; fed++)
        fetch(peer, first_starved(peer));
    return fed;
}

static int on_tick(onward_event *timer, unsigned ready, void *argument)
{
    struct ow_messenger *messenger = argument;
    const onward_context *context = messenger->context;
    bool in_library = ow_program_is_present(context);
    int grown = 0;
    (void)ready;
    messenger->budget_ticking = false;
    for (int rank = 0; rank < messenger->routes.setup.size; rank++) {
        struct ow_peer *peer = &messenger->peers[rank];
        if (!first_starved(peer))
            continue;
        messenger->budget_ticking = !messenger->told_of_limit;
        peer->quiet_ticks = in_library ? peer->quiet_ticks + 1 : 0;
        if (peer->quiet_ticks < TICKS_TO_GROW)
            continue;
        peer->quiet_ticks = 0;
        grow(messenger, rank);
        grown++;
        while (first_starved(peer) && ow_charge(first_starved(peer)->offer.length) <= peer->owed)
            fetch(peer, first_starved(peer));
        ow_return_credit(messenger, rank);
    }
    if (messenger->budget_ticking)
        onward_timer_set(timer, TICK);
    return grown;
}

void ow_note_starved(onward_message *message)
{
    struct ow_messenger *messenger = message->messenger;
    struct ow_peer *peer = &messenger->peers[message->peer];
    if (onward_list_empty(&peer->starved))
        peer->quiet_ticks = 0;
    onward_list_append(&peer->starved, &message->starving);
    ow_mark_busy(messenger, message->peer);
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
        messenger->peers[rank].window = window;
    }
    messenger->budget = budget;
    return onward_timer_add(messenger->context, ONWARD_PASSIVE, on_tick, messenger,
                            &messenger->budget_timer);
}
