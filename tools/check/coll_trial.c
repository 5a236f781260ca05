#include "coll_trial.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { GAP = 0x5a };

/* A layout with a gap after every RUN bytes, which divides no element, block or piece. */
enum { RUN = 13, STRIDE = 16 };

static int unreleased;
static char complaint[256];

/* Keeps the first. The trial goes on, so that other ranks are not left waiting. */
static void complain(const char *format, ...) ONWARD_PRINTF(1, 2);
static void complain(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (!*complaint)
        vsnprintf(complaint, sizeof complaint, format, arguments);
    va_end(arguments);
}

static bool is_inside(const struct onward_buffer *buffer, size_t offset, size_t length)
{
    if (offset + length > buffer->length)
        complain("a layout was asked for bytes beyond its buffer");
    return offset + length <= buffer->length;
}

static size_t spread(size_t offset)
{
    return offset / RUN * STRIDE + offset % RUN;
}

static void pack(const struct onward_buffer *from, size_t offset, void *piece, size_t length)
{
    if (!is_inside(from, offset, length))
        return;
    for (size_t i = 0; i < length; i++)
        ((char *)piece)[i] = ((char *)from->data)[spread(offset + i)];
}

static void unpack(const struct onward_buffer *to, size_t offset, const void *piece, size_t length)
{
    if (!is_inside(to, offset, length))
        return;
    for (size_t i = 0; i < length; i++)
        ((char *)to->data)[spread(offset + i)] = ((const char *)piece)[i];
}

static void release(const struct onward_buffer *buffer)
{
    (void)buffer;
    unreleased--;
}

static const struct onward_layout gapped = {pack, unpack, release};

/* An element is the map x -> ax + b, as two halves. Composing maps does not commute. */
static uint64_t compose(uint64_t first, uint64_t then)
{
    uint32_t a = (uint32_t)(first >> 32) | 1, b = (uint32_t)first;
    uint32_t c = (uint32_t)(then >> 32) | 1, d = (uint32_t)then;
    return (uint64_t)(a * c) << 32 | (uint32_t)(b * c + d);
}

static void compose_all(const void *left, const void *right, void *out, size_t count, void *state)
{
    for (size_t i = 0; i < count * *(size_t *)state; i++)
        ((uint64_t *)out)[i] = compose(((const uint64_t *)left)[i], ((const uint64_t *)right)[i]);
}

static void release_reduction(void *state)
{
    (void)state;
    unreleased--;
}

struct trial {
    onward_group *group;
    int rank, size;
    struct onward_collective collective;
    size_t words; /* in an average block */
    size_t width; /* words in an element */
    bool ordered; /* the reduction does not commute */
    bool uneven;  /* blocks differ in length, and some are empty */
    enum form form;
    uint64_t layouts;
    struct onward_buffer buffers[2 * TRIAL_RANKS + 2], ins[TRIAL_RANKS], outs[TRIAL_RANKS];
    size_t buffer_count;
};

/* Word `i` of what rank `from` has for rank `to`. */
static uint64_t word(int from, int to, size_t i)
{
    uint64_t seed = (uint64_t)(from * TRIAL_RANKS + to + 1) << 32 | i;
    return seed * UINT64_C(0x9e3779b97f4a7c15) | UINT64_C(1) << 32;
}

/* The same either way round, as an exchange in place needs. */
static size_t words_between(const struct trial *trial, int a, int b)
{
    return trial->width * (trial->uneven ? trial->words * (size_t)((a + b) % 3) : trial->words);
}

static int draw(uint64_t *seed, int choices)
{
    *seed = *seed * UINT64_C(6364136223846793005) + 1;
    return (int)((*seed >> 32) * (uint64_t)choices >> 32);
}

static size_t room_of(const struct onward_buffer *buffer)
{
    return buffer->layout ? spread(buffer->length) : buffer->length;
}

static struct onward_buffer new_buffer(struct trial *trial, size_t words)
{
    size_t length = words * sizeof(uint64_t);
    bool gaps = trial->layouts && draw(&trial->layouts, 2);
    size_t room = (gaps ? spread(length) : length) + 1;
    void *data = malloc(room);
    if (!data)
        abort();
    struct onward_buffer buffer = {memset(data, GAP, room), length, gaps ? &gapped : NULL};
    unreleased += gaps;
    return trial->buffers[trial->buffer_count++] = buffer;
}

static void put(const struct onward_buffer *buffer, size_t at, uint64_t value)
{
    if (buffer->layout)
        unpack(buffer, at * sizeof value, &value, sizeof value);
    else
        ((uint64_t *)buffer->data)[at] = value;
}

static void fill(const struct onward_buffer *buffer, size_t at, size_t words, int from, int to)
{
    for (size_t i = 0; i < words; i++)
        put(buffer, at + i, word(from, to, i));
}

/* Checks for the words of ranks `from` up to `end`, reduced in order if there are several. */
static void expect(const struct trial *trial, const struct onward_buffer *buffer, size_t at,
                   size_t words, int from, int end, int to)
{
    for (size_t i = 0; i < words; i++) {
        uint64_t wanted = word(from, to, i), found = 0;
        for (int rank = from + 1; rank < end; rank++)
            wanted =
                trial->ordered ? compose(wanted, word(rank, to, i)) : wanted + word(rank, to, i);
        if (buffer->layout)
            pack(buffer, (at + i) * sizeof found, &found, sizeof found);
        else
            found = ((uint64_t *)buffer->data)[at + i];
        if (found != wanted)
            complain("byte %zu of a buffer is wrong", (at + i) * sizeof found);
    }
}

static void expect_ok(int status)
{
    if (status != ONWARD_OK)
        complain("it failed: %s", onward_last_error());
}

/* Saves the buffers and changes every byte of them; or puts them back. */
static void disguise(const struct trial *trial, char *saved, bool save)
{
    for (const struct onward_buffer *buffer = trial->buffers;
         buffer < trial->buffers + trial->buffer_count; saved += room_of(buffer++)) {
        if (!save) {
            memcpy(buffer->data, saved, room_of(buffer));
            continue;
        }
        memcpy(saved, buffer->data, room_of(buffer));
        for (size_t i = 0; i < room_of(buffer); i++)
            ((char *)buffer->data)[i] ^= 0x33;
    }
}

/* The first run is on other data, and only the second is judged. */
static void run_twice(const struct trial *trial, onward_coll_plan *plan)
{
    size_t room = 1;
    for (size_t i = 0; i < trial->buffer_count; i++)
        room += room_of(&trial->buffers[i]);
    char *saved = malloc(room);
    if (!saved)
        abort();
    for (int run = 0; run < 2; run++) {
        onward_request *request = NULL;
        disguise(trial, saved, run == 0);
        expect_ok(onward_coll_plan_start(plan, &request));
        expect_ok(onward_wait(&request, NULL));
    }
    free(saved);
    onward_coll_plan_free(plan);
}

static void run(struct trial *trial)
{
    if (trial->form == BLOCKING) {
        expect_ok(onward_collective_run(trial->group, &trial->collective));
        return;
    }
    /* The description need not outlive the call. */
    struct onward_collective copy = trial->collective;
    struct onward_buffer ins[TRIAL_RANKS], outs[TRIAL_RANKS];
    copy.ins = copy.ins ? memcpy(ins, copy.ins, sizeof ins) : NULL;
    copy.outs = copy.outs ? memcpy(outs, copy.outs, sizeof outs) : NULL;
    onward_request *request = NULL;
    onward_coll_plan *plan = NULL;
    expect_ok(trial->form == PERSISTENT ? onward_collective_init(trial->group, &copy, &plan)
                                        : onward_collective_start(trial->group, &copy, &request));
    explicit_bzero(&copy, sizeof copy);
    explicit_bzero(ins, sizeof ins);
    explicit_bzero(outs, sizeof outs);
    if (plan)
        run_twice(trial, plan);
    expect_ok(onward_wait(&request, NULL));
}

/* A block for each rank: in a list if they are uneven, or else in one buffer. */
struct blocks {
    const struct onward_buffer *buffers[TRIAL_RANKS];
    size_t at[TRIAL_RANKS], words[TRIAL_RANKS];
};

static struct blocks new_blocks(struct trial *trial, bool in, int partner)
{
    struct onward_collective *collective = &trial->collective;
    struct onward_buffer *list = in ? trial->ins : trial->outs;
    struct onward_buffer *all = in ? &collective->in : &collective->out;
    struct blocks blocks;
    if (trial->uneven)
        *(in ? &collective->ins : &collective->outs) = list;
    else
        *all = new_buffer(trial, words_between(trial, 0, 0) * (size_t)trial->size);
    for (int i = 0; i < trial->size; i++) {
        blocks.words[i] = words_between(trial, i, partner);
        blocks.at[i] = trial->uneven ? 0 : blocks.words[i] * (size_t)i;
        blocks.buffers[i] = trial->uneven ? &list[i] : all;
        if (trial->uneven)
            list[i] = new_buffer(trial, blocks.words[i]);
    }
    return blocks;
}

static void try_broadcast(struct trial *trial)
{
    struct onward_collective *collective = &trial->collective;
    size_t words = trial->words * (size_t)trial->size + trial->words % 7;
    collective->out = new_buffer(trial, words);
    if (trial->rank == collective->root)
        fill(&collective->out, 0, words, trial->rank, 0);
    run(trial);
    expect(trial, &collective->out, 0, words, collective->root, 0, 0);
}

static void try_gather(struct trial *trial)
{
    struct onward_collective *collective = &trial->collective;
    int me = trial->rank;
    bool receives = collective->kind >= ONWARD_ALLGATHER || me == collective->root;
    struct blocks out = receives ? new_blocks(trial, false, 0) : (struct blocks){0};
    size_t words = words_between(trial, me, 0);
    if ((collective->in_place &= receives)) {
        fill(out.buffers[me], out.at[me], words, me, 0);
    } else {
        collective->in = new_buffer(trial, words);
        fill(&collective->in, 0, words, me, 0);
    }
    run(trial);
    for (int i = 0; receives && i < trial->size; i++)
        expect(trial, out.buffers[i], out.at[i], out.words[i], i, 0, 0);
}

static void try_scatter(struct trial *trial)
{
    struct onward_collective *collective = &trial->collective;
    bool root = trial->rank == collective->root;
    struct blocks in = root ? new_blocks(trial, true, 0) : (struct blocks){0};
    for (int i = 0; root && i < trial->size; i++)
        fill(in.buffers[i], in.at[i], in.words[i], 0, i);
    size_t words = words_between(trial, trial->rank, 0);
    if (!(collective->in_place &= root))
        collective->out = new_buffer(trial, words);
    run(trial);
    if (!collective->in_place)
        expect(trial, &collective->out, 0, words, 0, 0, trial->rank);
}

static void try_alltoall(struct trial *trial)
{
    struct blocks out = new_blocks(trial, false, trial->rank);
    struct blocks in = trial->collective.in_place ? out : new_blocks(trial, true, trial->rank);
    for (int i = 0; i < trial->size; i++)
        fill(in.buffers[i], in.at[i], in.words[i], trial->rank, i);
    run(trial);
    for (int i = 0; i < trial->size; i++)
        expect(trial, out.buffers[i], out.at[i], out.words[i], i, 0, trial->rank);
}

static void try_reduce(struct trial *trial)
{
    struct onward_collective *collective = &trial->collective;
    enum onward_collective_kind kind = collective->kind;
    size_t words = (trial->words * (size_t)trial->size + trial->words % 7) * trial->width;
    bool writes = kind != ONWARD_REDUCE || trial->rank == collective->root;
    if (writes)
        collective->out = new_buffer(trial, words);
    if (!(collective->in_place &= writes))
        collective->in = new_buffer(trial, words);
    fill(collective->in_place ? &collective->out : &collective->in, 0, words, trial->rank, 0);
    run(trial);
    int end = kind == ONWARD_SCAN     ? trial->rank + 1
              : kind == ONWARD_EXSCAN ? trial->rank
                                      : trial->size;
    if (writes && (end > 0 || collective->in_place))
        expect(trial, &collective->out, 0, words, 0, end, 0);
    if (!collective->in_place)
        expect(trial, &collective->in, 0, words, trial->rank, 0, 0);
}

static void try_reduce_scatter(struct trial *trial)
{
    struct onward_collective *collective = &trial->collective;
    size_t lengths[TRIAL_RANKS], total = 0, own = words_between(trial, trial->rank, 0);
    for (int i = 0; i < trial->size; i++) {
        lengths[i] = words_between(trial, i, 0) * sizeof(uint64_t);
        total += words_between(trial, i, 0);
    }
    collective->lengths = trial->uneven ? lengths : NULL;
    collective->out = new_buffer(trial, collective->in_place ? total : own);
    if (!collective->in_place)
        collective->in = new_buffer(trial, total);
    size_t at = 0;
    for (int i = 0; i < trial->size; at += words_between(trial, i++, 0))
        fill(collective->in_place ? &collective->out : &collective->in, at,
             words_between(trial, i, 0), trial->rank, i);
    run(trial);
    collective->lengths = NULL;
    expect(trial, &collective->out, 0, own, 0, trial->size, trial->rank);
}

/* A ring on which each rank hears from the one before it, twice, and from nobody. */
int trial_set_neighbours(onward_group *group)
{
    int rank = onward_group_rank(group), size = onward_group_size(group);
    int before = (rank + size - 1) % size, after = (rank + 1) % size;
    return onward_group_set_neighbours(
        group, &(struct onward_neighbours){3, 2, (int[]){before, ONWARD_NO_RANK, before},
                                           (int[]){after, after}});
}

static void try_neighbours(struct trial *trial)
{
    struct onward_collective *collective = &trial->collective;
    bool gathers = collective->kind <= ONWARD_NEIGHBOUR_ALLGATHERV;
    size_t words = trial->words;
    for (int i = 0; trial->uneven && i < 3; i++)
        trial->outs[i] = new_buffer(trial, words);
    for (int i = 0; trial->uneven && !gathers && i < 2; i++)
        trial->ins[i] = new_buffer(trial, words);
    collective->in_place = false;
    collective->outs = trial->uneven ? trial->outs : NULL;
    collective->ins = trial->uneven && !gathers ? trial->ins : NULL;
    if (!collective->outs)
        collective->out = new_buffer(trial, 3 * words);
    if (!collective->ins)
        collective->in = new_buffer(trial, gathers ? words : 2 * words);
    for (int i = 0; i < 2 - gathers; i++)
        fill(collective->ins ? &trial->ins[i] : &collective->in,
             collective->ins ? 0 : (size_t)i * words, words, trial->rank, i);
    run(trial);
    for (int i = 0; i < 2; i++)
        expect(trial, trial->uneven ? &trial->outs[2 * i] : &collective->out,
               trial->uneven ? 0 : 2 * (size_t)i * words, words,
               (trial->rank + trial->size - 1) % trial->size, 0, gathers ? 0 : i);
}

static void free_buffers(const struct trial *trial)
{
    for (size_t i = 0; i < trial->buffer_count; i++) {
        const struct onward_buffer *buffer = &trial->buffers[i];
        const char *bytes = buffer->data;
        size_t end = room_of(buffer);
        bool untouched = bytes[end] == GAP;
        for (size_t at = RUN; buffer->layout && at < end; at += STRIDE)
            untouched &= bytes[at] == GAP && bytes[at + 2] == GAP;
        if (!untouched)
            complain("it wrote outside a buffer");
        free(buffer->data);
    }
}

const char *try_collective(onward_group *group, const struct trial_spec *spec)
{
    static const struct {
        void (*function)(struct trial *trial);
        bool listed;
    } tries[ONWARD_COLLECTIVE_KINDS] = {
        [ONWARD_BARRIER] = {run},
        [ONWARD_BROADCAST] = {try_broadcast},
        [ONWARD_GATHER] = {try_gather},
        [ONWARD_GATHERV] = {try_gather, true},
        [ONWARD_SCATTER] = {try_scatter},
        [ONWARD_SCATTERV] = {try_scatter, true},
        [ONWARD_ALLGATHER] = {try_gather},
        [ONWARD_ALLGATHERV] = {try_gather, true},
        [ONWARD_ALLTOALL] = {try_alltoall},
        [ONWARD_ALLTOALLV] = {try_alltoall, true},
        [ONWARD_REDUCE] = {try_reduce},
        [ONWARD_ALLREDUCE] = {try_reduce},
        [ONWARD_REDUCE_SCATTER] = {try_reduce_scatter},
        [ONWARD_SCAN] = {try_reduce},
        [ONWARD_EXSCAN] = {try_reduce},
        [ONWARD_NEIGHBOUR_ALLGATHER] = {try_neighbours},
        [ONWARD_NEIGHBOUR_ALLGATHERV] = {try_neighbours, true},
        [ONWARD_NEIGHBOUR_ALLTOALL] = {try_neighbours},
        [ONWARD_NEIGHBOUR_ALLTOALLV] = {try_neighbours, true},
    };
    uint64_t seed = spec->seed;
    struct trial trial = {group,
                          onward_group_rank(group),
                          onward_group_size(group),
                          .words = spec->words,
                          .ordered = spec->ordered,
                          .form = spec->form};
    trial.collective =
        (struct onward_collective){spec->kind, draw(&seed, trial.size), spec->in_place};
    trial.width = trial.ordered && draw(&seed, 2) ? 3 : 1;
    trial.uneven =
        tries[spec->kind].listed || (spec->kind == ONWARD_REDUCE_SCATTER && draw(&seed, 2));
    /* From here on, ranks differ. */
    if (trial.form == MIXED)
        trial.form = (draw(&seed, 2) + trial.rank) % 2 ? BLOCKING : NON_BLOCKING;
    seed += (uint64_t)trial.rank * 7919;
    trial.layouts = spec->layouts ? seed | 1 : 0;

    struct onward_reduction composing = {compose_all, trial.width * sizeof(uint64_t),
                                         .state = &trial.width, .release = release_reduction};
    if (trial_reduces(spec->kind))
        trial.collective.reduction =
            trial.ordered ? &composing : onward_reduction_of(ONWARD_UINT64, ONWARD_SUM);
    unreleased = trial.collective.reduction == &composing;
    *complaint = '\0';
    tries[spec->kind].function(&trial);
    if (unreleased != 0)
        complain("its buffers and reduction were not released once each");
    free_buffers(&trial);
    if (!*complaint)
        return NULL;
    static char words[sizeof complaint + 128];
    snprintf(words, sizeof words, "%s%s on %d ranks, with root %d and blocks of %zu bytes: %s",
             trial.collective.in_place ? "in-place " : "", onward_collective_name(spec->kind),
             trial.size, trial.collective.root, words_between(&trial, 0, 1) * sizeof(uint64_t),
             complaint);
    return words;
}
