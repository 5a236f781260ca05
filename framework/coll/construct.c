/* The groups that it takes a collective to make: by duplicating, splitting and connecting. */
#include "coll/plan.h"

#include <stdlib.h>
#include <string.h>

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
    ow_group_set_id(copy, copy->base.id);
}

static void release_id(const struct onward_buffer *buffer)
{
    ow_group_release(buffer->data);
}

/* Without a request it blocks. */
static int duplicate(struct ow_group *group, onward_group **copy, onward_request **request)
{
    static const struct onward_layout id_layout = {pack_id, unpack_id, release_id};
    struct ow_group *made = ow_group_copy(group, ow_group_boundary(group),
                                          group->whole.rank == 0 ? ow_group_new_id(group) : 0);
    onward_group *handle = made ? &made->base : NULL;
    struct onward_collective tell = {ONWARD_BROADCAST, .out = {made, sizeof(uint64_t), &id_layout}};
    if (!made || (group->neighbours &&
                  onward_group_set_neighbours(handle, group->neighbours) != ONWARD_OK)) {
        onward_group_free(handle);
        return ow_collective_refuse(group, &tell, ONWARD_ERR_MEMORY);
    }
    made->references++;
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

/* What each rank tells the others. */
struct split_entry {
    uint64_t id; /* for the new group, should this rank come first in it */
    int colour, key;
};

static int by_key(const void *first, const void *second, void *entries)
{
    int a = *(const int *)first, b = *(const int *)second;
    const struct split_entry *of = entries;
    return of[a].key != of[b].key ? (of[a].key > of[b].key) - (of[a].key < of[b].key) : a - b;
}

/* The ranks of the parent from `first` up to `end`, and how many of them have the colour. */
struct split_side {
    int first, end, count;
    int leader; /* the one that will come first */
};

static struct split_side side_of(struct split_entry *entries, int colour, int first, int end)
{
    struct split_side side = {first, end};
    for (int rank = first; rank < end; rank++)
        if (entries[rank].colour == colour &&
            (side.count++ == 0 || by_key(&rank, &side.leader, entries) < 0))
            side.leader = rank;
    return side;
}

static void list_side(const struct split_side *side, struct split_entry *entries, int colour,
                      int *ranks)
{
    int count = 0;
    bool sorted = true;
    for (int rank = side->first; rank < side->end; rank++) {
        if (entries[rank].colour != colour)
            continue;
        sorted &= count == 0 || by_key(&ranks[count - 1], &rank, entries) < 0;
        ranks[count++] = rank;
    }
    if (!sorted)
        qsort_r(ranks, (size_t)count, sizeof *ranks, by_key, entries);
}

/* The ranks from `second_side` on are an inter-group's other side. */
static int make_part(struct ow_group *parent, struct split_entry *entries, int colour,
                     int second_side, onward_group **part)
{
    int total = parent->whole.peer_count;
    struct split_side sides[] = {side_of(entries, colour, 0, second_side),
                                 side_of(entries, colour, second_side, total)};
    if (colour < 0 || sides[0].count == 0 || (sides[1].count == 0 && second_side < total)) {
        *part = NULL;
        return ONWARD_OK;
    }
    int count = sides[0].count + sides[1].count, rank = 0;
    struct ow_group *made = ow_group_allocate(count);
    if (!made)
        return ONWARD_ERR_MEMORY;
    bool swapped = sides[1].count > 0 && ow_group_job_rank(parent, sides[1].leader) <
                                             ow_group_job_rank(parent, sides[0].leader);
    list_side(&sides[swapped], entries, colour, made->job_ranks);
    list_side(&sides[!swapped], entries, colour, made->job_ranks + sides[swapped].count);
    for (int i = 0; i < count; i++) {
        rank = made->job_ranks[i] == parent->whole.rank ? i : rank;
        made->job_ranks[i] = ow_group_job_rank(parent, made->job_ranks[i]);
    }
    ow_group_arrange(made, rank, sides[swapped].count, count);
    *part = ow_group_publish(made, parent, entries[sides[0].leader].id);
    return ONWARD_OK;
}

static int split(struct ow_group *group, int colour, int key, bool keep_sides, onward_group **part)
{
    int total = group->whole.peer_count;
    struct split_entry mine = {ow_group_new_id(group), colour, key};
    size_t length = (size_t)total * sizeof mine;
    struct split_entry *entries = malloc(length);
    struct onward_collective share = {ONWARD_ALLGATHER, .in = {&mine, sizeof mine},
                                      .out = {entries, length}};
    if (!entries)
        return ow_collective_refuse(group, &share,
                                    onward_fail_errno("cannot split a group of %d ranks", total));
    int status = onward_collective_run(&group->base, &share);
    if (status == ONWARD_OK)
        status =
            make_part(group, entries, colour, keep_sides ? ow_group_boundary(group) : total, part);
    free(entries);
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

/* Connecting two groups */

/* What the leaders swap, and then tell their sides. It has room for every rank of the job. */
struct roster {
    uint64_t id;
    int status, count;
    int job_ranks[];
};

static size_t roster_size(int count)
{
    return sizeof(struct roster) + (size_t)count * sizeof(int);
}

/* Gives `other` the other side's ranks and the id, which is the higher of the two proposed. */
static int swap_rosters(struct ow_group *side, onward_group *bridge, int remote_leader, int tag,
                        struct roster *other)
{
    if (!bridge)
        return onward_fail(ONWARD_ERR_ARGUMENT,
                           "a leader needs a group in which to meet the other");
    int status = ow_check_group_rank(remote_leader, bridge->peer_count);
    if (status != ONWARD_OK)
        return status;
    struct roster *mine = malloc(roster_size(side->size));
    if (!mine)
        return onward_fail_errno("cannot connect a group of %d ranks", side->size);
    *mine = (struct roster){.id = ow_group_new_id(side), .count = side->size};
    for (int i = 0; i < side->size; i++)
        mine->job_ranks[i] = ow_group_job_rank(side, i);

    onward_group *channel = &ow_group_of(bridge)->whole;
    int peer = ow_group_first_peer(ow_group_of(bridge)) + remote_leader;
    onward_request *sending, *receiving;
    struct onward_result result = {0};
    int sent = status = onward_isend(channel, mine, roster_size(side->size), peer, tag, &sending);
    if (status == ONWARD_OK)
        status =
            onward_irecv(channel, other, roster_size(side->groups->size), peer, tag, &receiving);
    status = ow_group_await(status, &receiving, &result);
    ow_group_await(sent, &sending, NULL);
    if (status == ONWARD_OK && (other->count < 1 || result.length != roster_size(other->count)))
        status = onward_fail(ONWARD_ERR_PROTOCOL, "the other leader did not send a list of ranks");
    other->id = OW_MAX(other->id, mine->id);
    free(mine);
    return status;
}

static int join_sides(struct ow_group *side, const struct roster *other, onward_group **inter)
{
    int total = side->size + other->count;
    struct ow_group *made = ow_group_allocate(total);
    if (!made)
        return ONWARD_ERR_MEMORY;
    int first = ow_group_job_rank(side, 0) < other->job_ranks[0] ? 0 : other->count;
    for (int i = 0; i < side->size; i++)
        made->job_ranks[first + i] = ow_group_job_rank(side, i);
    memcpy(made->job_ranks + (first ? 0 : side->size), other->job_ranks,
           (size_t)other->count * sizeof(int));
    int status = ow_check_rank_list(made->job_ranks, total, side->groups->size);
    if (status != ONWARD_OK) {
        free(made);
        return status;
    }
    ow_group_arrange(made, first + side->base.rank, first ? first : side->size, total);
    *inter = ow_group_publish(made, side, other->id);
    return ONWARD_OK;
}

int onward_group_connect(onward_group *side, int leader, onward_group *bridge, int remote_leader,
                         int tag, onward_group **inter)
{
    struct ow_group *from = ow_group_of(side);
    int status = ow_check_parent(side);
    if (status == ONWARD_OK)
        status = ow_check_group_rank(leader, from->size);
    if (status != ONWARD_OK)
        return status;
    size_t room = roster_size(from->groups->size);
    struct roster *other = calloc(1, room);
    struct onward_collective tell = {ONWARD_BROADCAST, leader, .out = {other, room}};
    if (!other)
        return ow_collective_refuse(from, &tell, onward_fail_errno("cannot connect two groups"));
    if (side->rank == leader)
        other->status = swap_rosters(from, bridge, remote_leader, tag, other);
    status = onward_collective_run(side, &tell);
    if (status == ONWARD_OK && other->status != ONWARD_OK)
        status = side->rank == leader
                     ? other->status
                     : onward_fail(other->status, "leader %d could not meet the other side's: %s",
                                   leader, onward_status_text(other->status));
    else if (status == ONWARD_OK && (other->count < 1 || other->count > from->groups->size))
        status = onward_fail(ONWARD_ERR_PROTOCOL, "the leader did not send a list of ranks");
    if (status == ONWARD_OK)
        status = join_sides(from, other, inter);
    free(other);
    return status;
}
