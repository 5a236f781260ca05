/* The proof tries only a few pairs. Between any other two ranks, a connection that is never made
 * looks just like a peer that computes. So each endpoint keeps a private one of btl_tcp, and asks
 * over it after a peer that the NIC has long failed to meet. A peer that computes, or is stopped,
 * does not reply. One that keeps replying is in the library, and so the fabric is at fault: that
 * link's cells then take the detour for good.
 *
 * The NIC had completed none of them, so the detour carries the whole sequence from its start, and
 * the receiver skips any that the NIC did deliver. */
#include "engine.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/resource.h>

/* After one detour, the fabric is known to be faulty. */
#define SHORT_PATIENCE ONWARD_SECOND

/* The first word of a fragment's header; those of enum wire_kind have a cell as payload. The second
 * word tells whether the sender was the one to find the fault. */
enum { QUESTION = WIRE_KINDS, REPLY };

/* A fragment for TCP. It is kept until it has left. */
struct parcel {
    struct onward_list node;
    unsigned kind;
    enum { WAITING, QUEUED, LEFT } state;
    size_t length;
    char bytes[];
};

struct detours {
    const struct onward_btl *tcp;
    struct onward_btl_setup setup;
    struct onward_btl_endpoint endpoint;
    onward_callback *hook;
    struct onward_list busy; /* links with parcels, or with a failure to report */
    bool in_use;             /* some link's cells come or go this way */
};

static struct parcel *parcel_at(struct onward_list *node)
{
    return ONWARD_CONTAINER(node, struct parcel, node);
}

static void note_work(struct link *link)
{
    struct detours *detours = link->engine->detours;
    if (onward_list_empty(&link->detour.busy))
        onward_list_append(&detours->busy, &link->detour.busy);
    onward_callback_activate(detours->hook, true);
}

/* The hook reports it, since a send may not. */
static void note_failure(struct link *link, const char *why)
{
    struct detour *detour = &link->detour;
    if (!detour->failed)
        detour->why_failed = strdup(why);
    detour->failed = true;
    note_work(link);
}

/* Sending */

static void hand_over(struct link *link)
{
    struct detour *detour = &link->detour;
    ONWARD_LIST_EACH (node, &detour->parcels) {
        struct parcel *parcel = parcel_at(node);
        if (parcel->state != WAITING || detour->failed)
            continue;
        struct onward_header header = {{parcel->kind, detour->found_fault}};
        int status = link->engine->detours->tcp->send(detour->link, header, parcel->bytes,
                                                      parcel->length, 0);
        if (status == ONWARD_AGAIN)
            return;
        if (status == ONWARD_OK || status == ONWARD_BTL_QUEUED)
            parcel->state = status == ONWARD_OK ? LEFT : QUEUED;
        else
            note_failure(link, onward_last_error());
    }
}

static void send_parcel(struct link *link, unsigned kind, const void *head, size_t head_length,
                        const void *payload, size_t length)
{
    struct parcel *parcel = malloc(sizeof *parcel + head_length + length);
    if (!parcel) {
        note_failure(link, "out of memory");
        return;
    }
    *parcel = (struct parcel){.kind = kind, .length = head_length + length};
    if (head_length)
        memcpy(parcel->bytes, head, head_length);
    if (length)
        memcpy(parcel->bytes + head_length, payload, length);
    onward_list_append(&link->detour.parcels, &parcel->node);
    link->detour.parcel_count++;
    note_work(link);
    hand_over(link);
}

int detour_send(struct link *link, enum wire_kind kind, struct onward_header header,
                const void *payload, size_t length)
{
    if (link->detour.parcel_count >= settings.peer_cells)
        return ONWARD_AGAIN;
    struct wire_head head = next_head(link, header);
    send_parcel(link, kind, &head, sizeof head, payload, length);
    return ONWARD_OK;
}

static void tcp_sent(void *owner, int peer, size_t count)
{
    struct link *link = ((struct engine *)owner)->links[peer];
    ONWARD_LIST_EACH (node, &link->detour.parcels) {
        if (count && parcel_at(node)->state == QUEUED) {
            parcel_at(node)->state = LEFT;
            count--;
        }
    }
}

/* Frees the oldest parcels, as far as they have left. Returns how many. */
static int retire(struct link *link)
{
    struct detour *detour = &link->detour;
    int before = detour->parcel_count;
    size_t fragments = 0;
    ONWARD_LIST_EACH (node, &detour->parcels) {
        if (parcel_at(node)->state != LEFT)
            break;
        fragments += parcel_at(node)->kind == WIRE_FRAGMENT;
        onward_list_remove(node);
        free(parcel_at(node));
        detour->parcel_count--;
    }
    int count = before - detour->parcel_count;
    const struct onward_btl_setup *setup = link->engine->setup;
    if (fragments && !link->lost)
        setup->sent(setup->owner, link->peer, fragments);
    return count;
}

/* Taking the detour */

static bool is_possible(const struct link *link)
{
    return link_is_in_doubt(link) && !link->detour.taken && !link->lost &&
           !link->engine->proof.running;
}

static void take(struct link *link)
{
    link->detour.taken = link->engine->detours->in_use = true;
    ONWARD_LIST_EACH (node, &link->pending) {
        const struct nic_op *cell = &op_owned(node)->nic;
        send_parcel(link, wire_kind(cell->tag), cell->data, cell->length, NULL, 0);
    }
    onward_list_remove(&link->blocked);
    cells_drop(link);
}

bool detour_take(struct link *link, const char *why)
{
    if (!is_possible(link))
        return false;
    if (link->engine->setup->verbose)
        onward_log("mx: using tcp to rank %d: %s", link->peer, why);
    link->detour.found_fault = true;
    take(link);
    return true;
}

bool detour_ask(struct link *link)
{
    struct detour *detour = &link->detour;
    if (detour->link && !detour->asking) {
        detour->asking = true;
        send_parcel(link, QUESTION, NULL, 0, NULL, 0);
    }
    return detour->link;
}

/* With one question at a time, and at most one to a tick, a reply stands for a tick in which both
 * ranks polled. */
void detour_check(struct link *link)
{
    struct detour *detour = &link->detour;
    if (!is_possible(link))
        return;
    int64_t patience = settings.proof_timeout;
    if (link->engine->detours->in_use && patience > SHORT_PATIENCE)
        patience = SHORT_PATIENCE;
    if (link->quiet_ticks * TICK < patience)
        return;
    if (detour->replies > 1 && detour->replies * TICK > patience)
        detour_take(link, "it replies there, and not over the fabric");
    else
        detour_ask(link);
}

/* Receiving */

static void give_notice(const struct link *link)
{
    static atomic_flag given = ATOMIC_FLAG_INIT;
    const struct engine *engine = link->engine;
    if (!atomic_flag_test_and_set(&given))
        onward_log(
            "using a slower transport in place of mx to rank %d: %s on %s does not reach it; "
            "set btl_mx_domain to a device that does, or skip the fabric with --mca btl ^mx",
            link->peer, engine->nic->name, engine->nic->device);
}

/* The notice waits until now, so that a dead peer causes none. One rank of the pair gives it. */
static void hear_first_cell(struct link *link, bool peer_found_fault)
{
    link->detour.heard = link->engine->detours->in_use = true;
    if (peer_found_fault && (!link->detour.found_fault || link->engine->setup->rank < link->peer))
        give_notice(link);
    if (is_possible(link))
        take(link);
}

static bool tcp_deliver(void *owner, int peer, struct onward_header header, const void *payload,
                        size_t length)
{
    struct engine *engine = owner;
    struct link *link = engine->links[peer];
    uint64_t kind = header.words[0];
    struct wire_head head;
    onward_callback_activate(engine->detours->hook, true);
    if (link->lost || !engine->nic)
        return true;
    if (kind == QUESTION) {
        send_parcel(link, REPLY, NULL, 0, NULL, 0);
    } else if (kind == REPLY) {
        link->detour.asking = false;
        link->detour.replies++;
    } else if (kind >= WIRE_KINDS || length < sizeof head) {
        link_lose(link, "it sent a cell over TCP that makes no sense");
    } else {
        if (!link->detour.heard)
            hear_first_cell(link, header.words[1]);
        memcpy(&head, payload, sizeof head);
        link->quiet_ticks = 0;
        if (head.sequence == link->received)
            return cells_deliver(link, (enum wire_kind)kind, &head, payload, length);
    }
    return true;
}

static void tcp_lost(void *owner, int peer, const char *why)
{
    struct link *link = ((struct engine *)owner)->links[peer];
    if (link && link->detour.link)
        note_failure(link, why);
}

/* The hook, which is on only while it has work */

/* Hardware may work where TCP does not, so a detour that carries no cells fails in silence. */
static void report_failure(struct link *link)
{
    const char *why = link->detour.why_failed;
    if (link->detour.taken || link->detour.heard)
        link_lose(link, "the fabric does not reach it, and over TCP: %s", why ? why : "it is lost");
    detour_disconnect(link);
}

static int poll_detours(onward_callback *self, void *argument)
{
    struct detours *detours = argument;
    int events = detours->tcp->poll(detours->endpoint.state, ONWARD_POLL_RECEIVE);
    if (events < 0)
        return events;
    ONWARD_LIST_EACH (node, &detours->busy) {
        struct link *link = ONWARD_CONTAINER(node, struct link, detour.busy);
        hand_over(link);
        events += retire(link) + link->detour.failed;
        if (link->detour.failed)
            report_failure(link);
        else if (link->detour.parcel_count == 0)
            onward_list_remove(node);
    }
    /* From here on, TCP's own watches do its work. */
    if (!detours->in_use && onward_list_empty(&detours->busy) &&
        detours->tcp->arm(detours->endpoint.state) == ONWARD_OK)
        onward_callback_activate(self, false);
    return events;
}

static int arm_detours(void *argument)
{
    struct detours *detours = argument;
    ONWARD_LIST_EACH (node, &detours->busy) {
        struct detour *detour = ONWARD_CONTAINER(node, struct detour, busy);
        if (detour->failed || parcel_at(detour->parcels.next)->state == LEFT)
            return ONWARD_AGAIN;
    }
    return detours->tcp->arm(detours->endpoint.state);
}

/* Opening and closing */

/* NULL if the parameter `btl` leaves it out. Whoever loaded this component keeps it loaded. */
static const struct onward_btl *find_tcp(void)
{
    onward_framework *framework;
    const struct onward_candidate *candidate;
    const struct onward_btl *tcp = NULL;
    if (onward_framework_open(&onward_btl_framework, &framework) != ONWARD_OK)
        return NULL;
    for (size_t i = 0; (candidate = onward_framework_candidate(framework, i)); i++)
        if (strcmp(candidate->component->name, "tcp") == 0)
            tcp = candidate->component->ops;
    onward_framework_close(framework);
    return tcp;
}

/* Every rank may ask after the same one, whose program must not run short for that. */
static bool has_descriptors_for(int ranks)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_NOFILE, &limit) == 0 && (rlim_t)ranks <= limit.rlim_cur / 2;
}

struct onward_blob detours_open(struct engine *engine, size_t address_room)
{
    const struct onward_btl *tcp = has_descriptors_for(engine->setup->size) ? find_tcp() : NULL;
    struct detours *detours = tcp ? malloc(sizeof *detours) : NULL;
    if (!detours)
        return (struct onward_blob){"", 0};
    *detours = (struct detours){.tcp = tcp, .setup = *engine->setup};
    onward_list_init(&detours->busy);
    detours->setup.owner = engine;
    detours->setup.deliver = tcp_deliver;
    detours->setup.sent = tcp_sent;
    detours->setup.lost = tcp_lost;
    struct onward_btl_endpoint *endpoint = &detours->endpoint;
    struct onward_callback_spec spec = {.poll = poll_detours,
                                        .arm = arm_detours,
                                        .argument = detours,
                                        .hook = true,
                                        .passive = true};
    if (tcp->open(&detours->setup, false, endpoint) == ONWARD_OK) {
        if (endpoint->max_payload >= (size_t)settings.cell_size &&
            endpoint->address_length <= address_room &&
            onward_callback_add(engine->setup->context, &spec, &detours->hook) == ONWARD_OK) {
            engine->detours = detours;
            return (struct onward_blob){endpoint->address, endpoint->address_length};
        }
        tcp->close(endpoint->state);
    }
    free(detours);
    return (struct onward_blob){"", 0};
}

void detours_connect_later(struct engine *engine)
{
    const struct detours *detours = engine->detours;
    if (detours)
        detours->tcp->connect_later(detours->endpoint.state, engine->connect_now,
                                    engine->connect_argument);
}

void detour_connect(struct link *link, struct onward_blob address)
{
    const struct detours *detours = link->engine->detours;
    struct detour *detour = &link->detour;
    onward_list_init(&detour->parcels);
    onward_list_init(&detour->busy);
    if (detours && address.length &&
        detours->tcp->connect(detours->endpoint.state, link->peer, address, &detour->link) !=
            ONWARD_OK)
        detour->link = NULL;
}

void detour_disconnect(struct link *link)
{
    struct detour *detour = &link->detour;
    if (detour->link)
        link->engine->detours->tcp->disconnect(detour->link);
    ONWARD_LIST_EACH (node, &detour->parcels)
        free(parcel_at(node));
    onward_list_init(&detour->parcels);
    onward_list_remove(&detour->busy);
    free(detour->why_failed);
    detour->link = NULL;
    detour->why_failed = NULL;
    detour->parcel_count = 0;
}

void detours_close(struct engine *engine)
{
    struct detours *detours = engine->detours;
    if (!detours)
        return;
    onward_callback_remove(detours->hook);
    detours->tcp->close(detours->endpoint.state);
    free(detours);
}
