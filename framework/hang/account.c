/* A blocked rank's account of what it waits for, and of the messages that almost match. */
#include "coll/plan.h"
#include "hang/hang.h"
#include "message/messenger.h"
#include "progress/blocked.h"
#include "rma/window.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

_Static_assert(sizeof(struct ow_account) <= ONWARD_BTL_FRAGMENT_MIN, "any transport carries it");

struct writer {
    struct ow_peers *peers;
    struct ow_messenger *messenger;
    struct ow_collectives *collectives;
    struct ow_account *account;
    int counts[2];      /* of the items that it has, and that it awaits */
    bool awaits_others; /* some wait is for more than plain sends and receives */
    bool blocking;      /* some wait is not for requests */
    /* For a collective's item: the match space and tag of the part that it waits in. */
    struct ow_key parts[2 * OW_ITEMS_OF_A_SORT + 1];
    bool program_tags; /* which pending transfers to list: these, or those of collectives */
};

/* NULL if it has been freed. */
static const struct ow_group *find_group(const struct writer *writer, uint64_t id)
{
    ONWARD_LIST_EACH (node, &writer->collectives->groups.all) {
        const struct ow_group *group = ONWARD_CONTAINER(node, struct ow_group, link);
        if (group->base.id == id)
            return group;
    }
    return NULL;
}

static void name_group(const struct writer *writer, struct ow_item *item)
{
    int context_id = writer->peers->routes.setup.context_id;
    char *name = item->group_name;
    if (ow_front() && context_id == 0 &&
        ow_front()->name_group(item->group, name, sizeof item->group_name))
        return;
    int length = item->group == OW_WORLD_ID ? sprintf(name, "the world")
                                            : sprintf(name, "group %" PRIx64, item->group);
    if (context_id != 0)
        sprintf(name + length, " of context %d", context_id);
}

/* One item does for all the transfers of a collective. */
static bool is_listed(const struct ow_account *account, const struct ow_item *item)
{
    for (const struct ow_item *other = account->items; other < account->items + account->count;
         other++)
        if (other->kind == item->kind && other->group == item->group && other->tag == item->tag &&
            (other->rank == item->rank || item->kind == OW_ITEM_COLLECTIVE))
            return true;
    return false;
}

static void add(struct writer *writer, struct ow_item item)
{
    struct ow_account *account = writer->account;
    bool of_group = item.kind < OW_ITEM_WINDOW || item.kind > OW_ITEM_HELD_LOCK;
    if (of_group)
        item.group = ow_serial_of(item.group);
    if (is_listed(account, &item)) {
        account->unlisted += ow_is_awaited(&item) && !ow_is_of_collective(&item);
    } else if (writer->counts[ow_is_awaited(&item)] == OW_ITEMS_OF_A_SORT) {
        account->unlisted += ow_is_awaited(&item);
    } else {
        if (of_group)
            name_group(writer, &item);
        writer->counts[ow_is_awaited(&item)]++;
        account->items[account->count++] = item;
    }
}

/* What it waits for */

static struct ow_item collective_item(enum ow_item_kind kind, uint64_t group_id, int tag, int rank)
{
    int known = ow_tag_kind(tag);
    return (struct ow_item){(uint8_t)kind,
                            .collective = (uint8_t)OW_MIN((unsigned)known, ONWARD_COLLECTIVE_KINDS),
                            .rank = rank,
                            .root = -1,
                            .tag = ow_tag_number(tag),
                            .group = group_id};
}

struct outer {
    int tag, root;
    bool is_kept; /* it was started earlier, so it is not the call that the rank is in */
};

/* The program's collective that a part belongs to. A nested part has a tag of its own, and one in
 * shared memory has none. */
static struct outer outer_of(const struct writer *writer, const struct ow_group *group, int tag)
{
    bool numbered = ow_tag_number(tag) >= 0;
    ONWARD_LIST_EACH (node, &writer->collectives->kept) {
        const struct ow_plan *plan = ONWARD_CONTAINER(node, struct ow_plan, link);
        if (plan->run && !plan->nested && !plan->write && (!numbered || plan->tag == tag) &&
            ow_group_serial(ow_plan_group(plan)) == ow_group_serial(group))
            return (struct outer){plan->tag, plan->collective.root, true};
    }
    return !numbered || group->latest_tag == tag
               ? (struct outer){group->latest_tag, group->latest_root}
               : (struct outer){tag, -1};
}

static bool has_one_waiter(onward_context *context)
{
    return ow_waiters(context)->next->next == ow_waiters(context);
}

static void add_collective(struct writer *writer, uint64_t group_id, int tag, int rank)
{
    const struct ow_group *group = find_group(writer, ow_serial_of(group_id));
    struct outer outer = group ? outer_of(writer, group, tag) : (struct outer){tag, -1};
    struct ow_item item = collective_item(OW_ITEM_COLLECTIVE, group_id, outer.tag, rank);
    /* The sides of an inter-group name a root differently. */
    if (group && !ow_group_is_inter(group) && ow_has_root(item.collective))
        item.root = outer.root;
    item.blocking = writer->blocking && !outer.is_kept && has_one_waiter(writer->peers->context);
    writer->parts[writer->account->count] = ow_key(group_id, 0, tag);
    add(writer, item);
}

static void add_transfer(struct writer *writer, const struct ow_transfer *transfer)
{
    const struct onward_result *result = &transfer->request.result;
    bool sends = transfer->request.kind == &ow_send_request;
    int rank = sends ? transfer->peer->rank
                     : ONWARD_CONTAINER(transfer, struct ow_receive, transfer)->rank;
    enum ow_item_kind kind = !sends                               ? OW_ITEM_RECEIVE
                             : transfer->state == OW_SEND_STARVED ? OW_ITEM_STARVED_SEND
                                                                  : OW_ITEM_SEND;
    if (result->tag >= ONWARD_ANY_TAG)
        add(writer, (struct ow_item){(uint8_t)kind, .rank = rank, .group_rank = result->source,
                                     .tag = result->tag, .group = result->group_id,
                                     .length = sends ? transfer->length : 0});
    else if (!writer->account->finalizing)
        add_collective(writer, result->group_id, result->tag, rank);
}

static bool is_message(const onward_request *request)
{
    return request->kind == &ow_send_request || request->kind == &ow_receive_request;
}

static void add_request(const onward_request *request, void *argument)
{
    struct writer *writer = argument;
    if (is_message(request))
        add_transfer(writer, (const struct ow_transfer *)request);
    else
        writer->awaits_others = true;
}

static void add_if_wanted(const onward_request *request, void *argument)
{
    struct writer *writer = argument;
    if (is_message(request) && (request->result.tag >= ONWARD_ANY_TAG) == writer->program_tags)
        add_transfer(writer, (const struct ow_transfer *)request);
}

static void add_pending(struct writer *writer, bool program_tags)
{
    writer->program_tags = program_tags;
    ow_each_pending(writer->messenger, add_if_wanted, writer);
}

static void add_stall(const struct onward_stall *stall, void *writer)
{
    if (stall->group)
        add_collective(writer, stall->group->id, 0, ow_job_rank(stall->group, stall->rank));
}

static void add_probes(struct writer *writer)
{
    ONWARD_LIST_EACH (node, &writer->messenger->probes) {
        const struct ow_probe *probe = ONWARD_CONTAINER(node, struct ow_probe, node);
        int source = ow_key_source(probe->key);
        add(writer, (struct ow_item){OW_ITEM_RECEIVE, .rank = ow_job_rank(probe->group, source),
                                     .group_rank = source, .tag = ow_key_tag(probe->key),
                                     .group = probe->group->id});
    }
}

static void add_windows(struct writer *writer)
{
    const struct ow_rma *rma = writer->peers->protocols[OW_PROTOCOL_RMA].state;
    bool locks = false;
    for (uint32_t place = 0; rma && place < rma->place_count; place++) {
        const onward_window *window = rma->places[place].window;
        for (int rank = 0; window && rank < window->size; rank++) {
            const struct ow_member *member = &window->members[rank];
            bool awaited = ow_awaits_lock(window, member);
            locks |= awaited;
            if (awaited || member->hold == OW_LOCKED)
                add(writer, (struct ow_item){awaited ? OW_ITEM_LOCK : OW_ITEM_HELD_LOCK,
                                             .rank = member->job_rank, .group = member->id});
        }
    }
    if (rma && rma->waiting > 0 && !locks)
        add(writer, (struct ow_item){OW_ITEM_WINDOW, .rank = rma->awaited});
}

/* A wait names its requests, if it has any. Otherwise the cause is among what is pending. */
static void add_waits(struct writer *writer)
{
    onward_context *context = writer->peers->context;
    ONWARD_LIST_EACH (node, ow_waiters(context))
        writer->blocking |= !ow_each_awaited(&ow_waiter_at(node)->goal, add_request, writer);
    if (writer->blocking || writer->awaits_others) {
        add_probes(writer);
        add_pending(writer, false);
        ow_each_stall(context, add_stall, writer);
    }
    add_windows(writer);
    if (writer->counts[true] == 0 && !writer->account->finalizing)
        add_pending(writer, true);
}

/* What it has */

static struct ow_item message_item(const struct ow_envelope *envelope)
{
    uint64_t group_id = envelope->key.space >> 1;
    int tag = ow_key_tag(envelope->key);
    if (tag < ONWARD_ANY_TAG)
        return collective_item(OW_ITEM_COLLECTIVE_MESSAGE, group_id, tag, (int)envelope->peer);
    return (struct ow_item){OW_ITEM_MESSAGE,   .rank = (int)envelope->peer,
                            .tag = tag,        .group_rank = ow_key_source(envelope->key),
                            .group = group_id, .length = envelope->length};
}

/* Whether it is a message that would match but for one thing, which it notes. */
static bool is_near_miss(const struct ow_item *wait, struct ow_item *message)
{
    bool group = ow_serial_of(message->group) != wait->group;
    bool source = wait->rank != ONWARD_ANY_SOURCE && message->rank != wait->rank;
    bool tag = wait->tag != ONWARD_ANY_TAG && message->tag != wait->tag;
    message->miss = group ? OW_MISS_GROUP : source ? OW_MISS_SOURCE : OW_MISS_TAG;
    return wait->kind == OW_ITEM_RECEIVE && message->kind == OW_ITEM_MESSAGE &&
           group + source + tag == 1;
}

/* Adds the oldest that almost matches the item at `index`. With -1, it adds the oldest that a user
 * could place; within a collective, those of collectives may just be early. */
static void add_unexpected(struct writer *writer, int index)
{
    const struct ow_unexpected *queue = &writer->messenger->unexpected;
    const struct ow_item *wait = &writer->account->items[OW_MAX(index, 0)];
    bool in_collective = writer->account->count > 0 && wait->kind == OW_ITEM_COLLECTIVE;
    struct ow_key part = writer->parts[OW_MAX(index, 0)];
    for (uint32_t left = queue->count, at = 0; left > 0; left--) {
        at = queue->at[at].newer;
        struct ow_key key = queue->at[at].key;
        struct ow_item item = message_item(&queue->at[at]);
        bool wanted;
        if (index < 0) {
            wanted = item.kind == OW_ITEM_MESSAGE ||
                     (item.collective != ONWARD_COLLECTIVE_KINDS && !in_collective);
        } else if (in_collective) {
            wanted =
                key.space == part.space && ow_differ_in_kind(ow_key_tag(key), ow_key_tag(part));
            item.tag = wait->tag;
        } else {
            wanted = is_near_miss(wait, &item);
        }
        if (wanted) {
            add(writer, item);
            return;
        }
    }
}

static void add_messages(struct writer *writer)
{
    int count = writer->account->count;
    for (int i = 0; i < count; i++)
        add_unexpected(writer, i);
    if (writer->account->count == count)
        add_unexpected(writer, -1);
}

/* The calls of all its waiters, and the caller of the first. */
static void add_call_sites(struct ow_call_site *all, onward_context *context)
{
    ONWARD_LIST_EACH (node, ow_waiters(context)) {
        const struct ow_call_site *site = ow_waiter_at(node)->site;
        size_t length = strlen(all->call), more = strlen(site->call);
        if (length == 0) {
            *all = *site;
        } else if (!strstr(all->call, site->call) &&
                   length + sizeof " and " + more <= sizeof all->call) {
            stpcpy(stpcpy(all->call + length, " and "), site->call);
            *all->caller = '\0';
        }
    }
}

static void make_printable(char *text, size_t capacity)
{
    text[capacity - 1] = '\0';
    for (; *text; text++)
        if ((unsigned char)*text < ' ')
            *text = '?';
}

static void tidy(struct ow_account *account)
{
    make_printable(account->host, sizeof account->host);
    make_printable(account->doubt, sizeof account->doubt);
    make_printable(account->site.call, sizeof account->site.call);
    make_printable(account->site.caller, sizeof account->site.caller);
    for (int i = 0; i < account->count; i++)
        make_printable(account->items[i].group_name, sizeof account->items[i].group_name);
}

void ow_account_write(struct ow_peers *peers, const char *doubt, struct ow_account *account)
{
    struct writer writer = {
        peers, peers->protocols[OW_PROTOCOL_MESSAGE].state,
        ONWARD_CONTAINER(ow_attachment_of(peers->context, OW_ATTACH_COLLECTIVES),
                         struct ow_collectives, attachment),
        account};
    *account =
        (struct ow_account){peers->rank, getpid(), .finalizing = peers->phase >= OW_FINALIZING};
    gethostname(account->host, sizeof account->host);
    snprintf(account->doubt, sizeof account->doubt, "%s", doubt ? doubt : "");
    add_call_sites(&account->site, peers->context);
    add_waits(&writer);
    add_messages(&writer);
    tidy(account);
}

bool ow_account_read(int job_size, const void *payload, size_t length, struct ow_account *account)
{
    if (length < offsetof(struct ow_account, items) || length > sizeof *account)
        return false;
    memcpy(account, payload, length);
    bool sound =
        length == ow_account_size(account) && account->rank >= 0 && account->rank < job_size;
    for (const struct ow_item *item = account->items;
         sound && item < account->items + account->count; item++)
        sound = item->kind < OW_ITEM_KINDS && item->miss < OW_MISSES &&
                item->collective <= ONWARD_COLLECTIVE_KINDS && item->rank >= ONWARD_ANY_SOURCE &&
                item->rank < job_size;
    if (sound)
        tidy(account);
    return sound;
}
