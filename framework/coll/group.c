/* Making and freeing groups. An id needs no agreement: one rank makes it from its own rank in the
 * job and a counter, and tells the others. */
#include "coll/group.h"
#include "coll/plan.h"
#include "progress/context.h"

#include <stdlib.h>
#include <string.h>

/* Sets a group's second match space apart from its first. */
#define WHOLE_BIT (UINT64_C(1) << (OW_GROUP_ID_BITS - 1))

static int job_rank(const struct ow_group *group, int whole_rank)
{
    return group->whole.peers ? group->whole.peers[whole_rank] : whole_rank;
}

static int remote_first(const struct ow_group *group)
{
    return group->first == 0 && ow_group_is_inter(group) ? group->size : 0;
}

static void set_id(struct ow_group *group, uint64_t id)
{
    group->base.id = id;
    group->whole.id = id | WHOLE_BIT;
}

static uint64_t new_id(struct ow_group *group)
{
    struct ow_group *world = group->world;
    ow_enter(world->base.context);
    uint64_t serial = world->ids_made++;
    ow_unlock(world->base.context);
    return OW_FIRST_FREE_ID + serial * (uint64_t)world->size + (uint64_t)world->base.rank;
}

/* A group with room for `room` job ranks. It stays this thread's own until publish(). */
static struct ow_group *allocate(int room)
{
    struct ow_group *group = calloc(1, sizeof *group + (size_t)room * sizeof(int));
    if (!group) {
        onward_fail_errno("cannot make a group of %d ranks", room);
        return NULL;
    }
    group->whole.peers = room ? group->job_ranks : NULL;
    group->references = 1;
    return group;
}

/* Of `total` ranks this is `rank`, and the first side has `boundary`: all, but in an inter-group.
 */
static void arrange(struct ow_group *group, const onward_group *like, int rank, int boundary,
                    int total)
{
    group->base.context = group->whole.context = like->context;
    group->base.messenger = group->whole.messenger = like->messenger;
    group->whole.rank = rank;
    group->whole.peer_count = total;
    group->first = rank < boundary ? 0 : boundary;
    group->size = rank < boundary ? boundary : total - boundary;
    group->base.rank = rank - group->first;
    group->base.peer_count = boundary == total ? total : total - group->size;
    group->base.peers = group->whole.peers ? group->whole.peers + remote_first(group) : NULL;
}

static onward_group *publish(struct ow_group *group, struct ow_group *parent, uint64_t id)
{
    set_id(group, id);
    group->world = parent->world;
    ow_enter(group->base.context);
    onward_list_append(&group->world->link, &group->link);
    ow_unlock(group->base.context);
    return &group->base;
}

int ow_world_create(onward_context *context, struct ow_messenger *messenger, int rank, int size,
                    bool crowded, onward_group **world)
{
    struct ow_group *group = allocate(0);
    if (!group)
        return ONWARD_ERR_MEMORY;
    arrange(group, &(onward_group){.context = context, .messenger = messenger}, rank, size, size);
    set_id(group, OW_WORLD_ID);
    group->world = group;
    group->crowded = crowded;
    onward_list_init(&group->link);
    *world = &group->base;
    return ONWARD_OK;
}

void ow_world_destroy(onward_group *world)
{
    if (!world)
        return;
    ONWARD_LIST_EACH (node, &ow_group_of(world)->link)
        free(ONWARD_CONTAINER(node, struct ow_group, link));
    free(ow_group_of(world));
}

void ow_group_release(struct ow_group *group)
{
    if (--group->references > 0)
        return;
    onward_list_remove(&group->link);
    free(group);
}

void onward_group_free(onward_group *group)
{
    if (!group || ow_group_of(group) == ow_group_of(group)->world)
        return;
    onward_context *context = group->context;
    ow_enter(context);
    ow_group_release(ow_group_of(group));
    ow_unlock(context);
}

int onward_group_rank(const onward_group *group)
{
    return group->rank;
}

int onward_group_size(const onward_group *group)
{
    return ow_group_of(group)->size;
}

int onward_group_remote_size(const onward_group *group)
{
    return ow_group_of(group)->whole.peer_count - ow_group_of(group)->size;
}

uint64_t onward_group_id(const onward_group *group)
{
    return group->id;
}

onward_context *onward_group_context(const onward_group *group)
{
    return group->context;
}

static int check_rank(int rank, int size)
{
    if (rank < 0 || rank >= size)
        return onward_fail(ONWARD_ERR_RANK, "there is no rank %d in a group of %d", rank, size);
    return ONWARD_OK;
}

int onward_group_job_rank(const onward_group *group, int rank)
{
    const struct ow_group *self = ow_group_of(group);
    int status = check_rank(rank, self->size);
    return status == ONWARD_OK ? job_rank(self, self->first + rank) : status;
}

int onward_group_remote_job_rank(const onward_group *group, int rank)
{
    int status = check_rank(rank, onward_group_remote_size(group));
    return status == ONWARD_OK ? group->peers[rank] : status;
}

/* Duplicating. The copy is the buffer of a broadcast of its id, which holds a reference to it. */

static void pack_id(const struct onward_buffer *from, size_t offset, void *piece, size_t length)
{
    const struct ow_group *copy = from->data;
    memcpy(piece, (const char *)&copy->base.id + offset, length);
}

static void unpack_id(const struct onward_buffer *to, size_t offset, const void *piece,
                      size_t length)
{
    struct ow_group *copy = to->data;
    memcpy((char *)&copy->base.id + offset, piece, length);
    set_id(copy, copy->base.id);
}

static void release_id(const struct onward_buffer *buffer)
{
    ow_group_release(buffer->data);
}

/* Without a request it blocks. */
static int duplicate(struct ow_group *group, onward_group **copy, onward_request **request)
{
    static const struct onward_layout id_layout = {pack_id, unpack_id, release_id};
    int total = group->whole.peer_count;
    struct ow_group *made = allocate(group->whole.peers ? total : 0);
    struct onward_collective tell = {ONWARD_BROADCAST, .out = {made, sizeof(uint64_t), &id_layout}};
    if (!made)
        return ow_collective_refuse(group, &tell, ONWARD_ERR_MEMORY);
    if (group->whole.peers)
        memcpy(made->job_ranks, group->whole.peers, (size_t)total * sizeof(int));
    arrange(made, &group->base, group->whole.rank, group->first ? group->first : group->size,
            total);
    made->references++;
    onward_group *handle = publish(made, group, group->whole.rank == 0 ? new_id(group) : 0);
    int status = request ? onward_collective_start(&group->base, &tell, request)
                         : onward_collective_run(&group->base, &tell);
    if (status == ONWARD_OK)
        *copy = handle;
    else
        onward_group_free(handle);
    return status;
}

int onward_group_dup(onward_group *group, onward_group **copy)
{
    return duplicate(ow_group_of(group), copy, NULL);
}

int onward_group_idup(onward_group *group, onward_group **copy, onward_request **request)
{
    return duplicate(ow_group_of(group), copy, request);
}

/* Splitting */

struct wish {
    uint64_t id; /* for the new group, should this rank come first in it */
    int colour, key;
    int side, rank; /* filled in on arrival */
};

static int by_order(const void *first, const void *second)
{
    const struct wish *a = first, *b = second;
    if (a->side != b->side)
        return a->side - b->side;
    return a->key != b->key ? (a->key > b->key) - (a->key < b->key) : a->rank - b->rank;
}

/* Makes the group of `count` wishes, of which `boundary` are of side 0. */
static int grant(struct ow_group *parent, struct wish *wishes, int count, int boundary,
                 onward_group **part)
{
    struct ow_group *made = allocate(count);
    if (!made)
        return ONWARD_ERR_MEMORY;
    qsort(wishes, (size_t)count, sizeof *wishes, by_order);
    bool swapped = boundary < count &&
                   job_rank(parent, wishes[boundary].rank) < job_rank(parent, wishes[0].rank);
    int rank = 0;
    for (int i = 0; i < count; i++) {
        const struct wish *wish = &wishes[swapped ? (i + boundary) % count : i];
        made->job_ranks[i] = job_rank(parent, wish->rank);
        rank = wish->rank == parent->whole.rank ? i : rank;
    }
    arrange(made, &parent->base, rank, swapped ? count - boundary : boundary, count);
    *part = publish(made, parent, wishes[0].id);
    return ONWARD_OK;
}

static int split(struct ow_group *group, int colour, int key, bool keep_sides, onward_group **part)
{
    int total = group->whole.peer_count, count = 0, boundary = 0;
    struct wish mine = {new_id(group), colour, key};
    size_t length = (size_t)total * sizeof mine;
    struct wish *wishes = malloc(length);
    struct onward_collective share = {ONWARD_ALLGATHER, .in = {&mine, sizeof mine},
                                      .out = {wishes, length}};
    if (!wishes)
        return ow_collective_refuse(group, &share,
                                    onward_fail_errno("cannot split a group of %d ranks", total));
    int status = onward_collective_run(&group->base, &share);
    int second_side = !keep_sides ? total : group->first ? group->first : group->size;
    for (int i = 0; i < total && status == ONWARD_OK && colour >= 0; i++) {
        if (wishes[i].colour != colour)
            continue;
        wishes[count++] = (struct wish){wishes[i].id, colour, wishes[i].key, i >= second_side, i};
        boundary += i < second_side;
    }
    if (boundary > 0 && (boundary < count || second_side == total))
        status = grant(group, wishes, count, boundary, part);
    else if (status == ONWARD_OK)
        *part = NULL;
    free(wishes);
    return status;
}

int onward_group_split(onward_group *group, int colour, int key, onward_group **part)
{
    return split(ow_group_of(group), colour, key, true, part);
}

int onward_group_merge(onward_group *inter, bool last, onward_group **merged)
{
    if (!ow_group_is_inter(ow_group_of(inter)))
        return onward_fail(ONWARD_ERR_ARGUMENT, "only an inter-group has sides to merge");
    return split(ow_group_of(inter), 0, last, false, merged);
}

/* Creating from a list */

/* Whether the ranks are below `size`, and no two the same. */
static int check_list(const int *ranks, int count, int size)
{
    bool *seen = calloc((size_t)size, sizeof *seen);
    int status = seen ? ONWARD_OK : onward_fail_errno("cannot check a list of ranks");
    for (int i = 0; seen && i < count && status == ONWARD_OK; i++) {
        status = check_rank(ranks[i], size);
        if (status == ONWARD_OK && seen[ranks[i]])
            status =
                onward_fail(ONWARD_ERR_ARGUMENT, "rank %d would be in the group twice", ranks[i]);
        else if (status == ONWARD_OK)
            seen[ranks[i]] = true;
    }
    free(seen);
    return status;
}

static int check_parent(const onward_group *parent)
{
    if (ow_group_is_inter(ow_group_of(parent)))
        return onward_fail(ONWARD_ERR_ARGUMENT,
                           "an inter-group can be duplicated, split or merged, and no more");
    ow_enter(parent->context);
    int status = ow_in_callback(parent->context) ? ow_refuse_wait() : ONWARD_OK;
    ow_unlock(parent->context);
    return status;
}

/* Passes an id down a binomial tree of the listed ranks. An id of 0 passes on a failure. */
static int spread_id(struct ow_group *parent, const int *ranks, int count, int position, int tag,
                     uint64_t *id)
{
    int status = ONWARD_OK, lowest_bit = position & -position;
    if (position == 0)
        *id = new_id(parent);
    else
        status =
            onward_recv(&parent->whole, id, sizeof *id, ranks[position - lowest_bit], tag, NULL);
    if (status != ONWARD_OK)
        *id = 0;
    else if (*id == 0)
        status = onward_fail(ONWARD_ERR_PEER_LOST, "a rank of the new group has been lost");
    for (int step = 1 << 30; step > 0; step /= 2) {
        if (step >= count - position || (position > 0 && step >= lowest_bit))
            continue;
        int sent = onward_send(&parent->whole, id, sizeof *id, ranks[position + step], tag);
        status = status == ONWARD_OK ? sent : status;
    }
    return status;
}

int onward_group_create(onward_group *parent, int count, const int *ranks, int tag,
                        onward_group **group)
{
    struct ow_group *from = ow_group_of(parent);
    if (count < 0 || (count > 0 && !ranks))
        return onward_fail(ONWARD_ERR_ARGUMENT, "a group needs a list of ranks, and their count");
    int status = check_parent(parent), position = 0;
    if (status == ONWARD_OK)
        status = check_list(ranks, count, from->size);
    if (status != ONWARD_OK)
        return status;
    while (position < count && ranks[position] != parent->rank)
        position++;
    if (position == count) {
        *group = NULL;
        return ONWARD_OK;
    }
    uint64_t id = 0;
    if ((status = spread_id(from, ranks, count, position, tag, &id)) != ONWARD_OK)
        return status;
    struct ow_group *made = allocate(count);
    if (!made)
        return ONWARD_ERR_MEMORY;
    for (int i = 0; i < count; i++)
        made->job_ranks[i] = job_rank(from, ranks[i]);
    arrange(made, parent, position, count, count);
    *group = publish(made, from, id);
    return ONWARD_OK;
}

/* Connecting two groups */

/* What the leaders swap, and then tell their sides. It has room for every rank of the job. */
struct introduction {
    uint64_t id;
    int status, count;
    int job_ranks[];
};

static size_t introduction_size(int count)
{
    return sizeof(struct introduction) + (size_t)count * sizeof(int);
}

/* Gives `other` the other side's ranks and the id, which is the higher of the two proposed. */
static int meet(struct ow_group *side, onward_group *bridge, int remote_leader, int tag,
                struct introduction *other)
{
    if (!bridge)
        return onward_fail(ONWARD_ERR_ARGUMENT,
                           "a leader needs a group in which to meet the other");
    int status = check_rank(remote_leader, bridge->peer_count);
    if (status != ONWARD_OK)
        return status;
    struct introduction *mine = malloc(introduction_size(side->size));
    if (!mine)
        return onward_fail_errno("cannot connect a group of %d ranks", side->size);
    *mine = (struct introduction){.id = new_id(side), .count = side->size};
    for (int i = 0; i < side->size; i++)
        mine->job_ranks[i] = job_rank(side, i);

    onward_group *channel = &ow_group_of(bridge)->whole;
    int peer = remote_first(ow_group_of(bridge)) + remote_leader;
    onward_request *sending = NULL;
    struct onward_result result;
    status = onward_isend(channel, mine, introduction_size(side->size), peer, tag, &sending);
    if (status == ONWARD_OK)
        status =
            onward_recv(channel, other, introduction_size(side->world->size), peer, tag, &result);
    if (status == ONWARD_OK &&
        (other->count < 1 || result.length != introduction_size(other->count)))
        status = onward_fail(ONWARD_ERR_PROTOCOL, "the other leader did not send a list of ranks");
    while (sending)
        onward_wait(&sending, NULL);
    other->id = OW_MAX(other->id, mine->id);
    free(mine);
    return status;
}

static int join_sides(struct ow_group *side, const struct introduction *other, onward_group **inter)
{
    int total = side->size + other->count;
    struct ow_group *made = allocate(total);
    if (!made)
        return ONWARD_ERR_MEMORY;
    int first = job_rank(side, 0) < other->job_ranks[0] ? 0 : other->count;
    for (int i = 0; i < side->size; i++)
        made->job_ranks[first + i] = job_rank(side, i);
    memcpy(made->job_ranks + (first ? 0 : side->size), other->job_ranks,
           (size_t)other->count * sizeof(int));
    int status = check_list(made->job_ranks, total, side->world->size);
    if (status != ONWARD_OK) {
        free(made);
        return status;
    }
    arrange(made, &side->base, first + side->base.rank, first ? first : side->size, total);
    *inter = publish(made, side, other->id);
    return ONWARD_OK;
}

int onward_group_connect(onward_group *side, int leader, onward_group *bridge, int remote_leader,
                         int tag, onward_group **inter)
{
    struct ow_group *from = ow_group_of(side);
    int status = check_parent(side);
    if (status == ONWARD_OK)
        status = check_rank(leader, from->size);
    if (status != ONWARD_OK)
        return status;
    size_t room = introduction_size(from->world->size);
    struct introduction *other = calloc(1, room);
    struct onward_collective tell = {ONWARD_BROADCAST, leader, .out = {other, room}};
    if (!other)
        return ow_collective_refuse(from, &tell, onward_fail_errno("cannot connect two groups"));
    if (side->rank == leader)
        other->status = meet(from, bridge, remote_leader, tag, other);
    status = onward_collective_run(side, &tell);
    if (status == ONWARD_OK && other->status != ONWARD_OK)
        status = side->rank == leader
                     ? other->status
                     : onward_fail(other->status, "leader %d could not meet the other side's: %s",
                                   leader, onward_status_text(other->status));
    else if (status == ONWARD_OK && (other->count < 1 || other->count > from->world->size))
        status = onward_fail(ONWARD_ERR_PROTOCOL, "the leader did not send a list of ranks");
    if (status == ONWARD_OK)
        status = join_sides(from, other, inter);
    free(other);
    return status;
}
