#include "rig.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const struct onward_btl *btl;
struct rank ranks[RANKS];
int hosts[RANKS];
bool with_tcp;

static onward_framework *framework;
static char names[16][64];
static size_t name_count;

static void note(struct rank *rank, char call)
{
    size_t used = strlen(rank->order);
    if (used + 1 < sizeof rank->order)
        memcpy(rank->order + used, (char[]){call, 0}, 2);
}

static bool deliver(void *owner, int peer, struct onward_header header, const void *payload,
                    size_t length)
{
    struct rank *rank = owner;
    assert_string_equal(rank->lost[peer], "");
    assert_int_equal(header.words[0], rank->delivered[peer]++);
    assert_int_equal(header.words[1], length);
    assert_painted(payload, length, header.words[0] + (uint64_t)peer);
    note(rank, 'd');
    return header.words[0] % 7 != 6;
}

static void sent(void *owner, int peer, size_t count)
{
    struct rank *rank = owner;
    assert_string_equal(rank->lost[peer], "");
    rank->sent[peer] += count;
    assert_true(rank->sent[peer] <= rank->taken[peer]);
    note(rank, 's');
}

static void bulk_done(void *owner, struct onward_bulk *bulk)
{
    assert_painted(bulk->data, bulk->length, bulk->length);
    ((struct rank *)owner)->bulks_done++;
}

static void lost(void *owner, int peer, const char *why)
{
    struct rank *rank = owner;
    assert_string_equal(rank->lost[peer], "");
    snprintf(rank->lost[peer], sizeof rank->lost[peer], "%s", why);
    rank->losses++;
}

static int poll_rank(onward_callback *self, void *argument)
{
    (void)self;
    return btl->poll(argument, ONWARD_POLL_RECEIVE);
}

int rig_load(const char *parameters)
{
    char text[512], *rest = text;
    snprintf(text, sizeof text, "%s", parameters);
    for (char *value; (value = strtok_r(rest, " ", &rest)); name_count++) {
        snprintf(names[name_count], sizeof *names, "btl_mx_%s", strsep(&value, "="));
        assert_ok(onward_param_set(names[name_count], value));
    }
    setenv("ONWARD_MCA_mca_base_component_path", build_path("test/components/btl_mx/.libs"), 1);
    setenv("ONWARD_MCA_btl", with_tcp ? "mx,tcp" : "mx", 1);
    int status = onward_framework_open(&onward_btl_framework, &framework);
    const struct onward_candidate *candidate;
    for (size_t i = 0; !status && (candidate = onward_framework_candidate(framework, i)); i++)
        if (strcmp(candidate->component->name, "mx") == 0)
            btl = candidate->component->ops;
    for (int i = 0; i < RANKS; i++)
        ranks[i].setup = (struct onward_btl_setup){.rank = i,
                                                   .size = RANKS,
                                                   .hosts = hosts,
                                                   .secret = "the job's secret",
                                                   .owner = &ranks[i],
                                                   .deliver = deliver,
                                                   .sent = sent,
                                                   .bulk_done = bulk_done,
                                                   .lost = lost};
    return status;
}

int rig_open(int index, bool named)
{
    struct rank *rank = &ranks[index];
    if (!rank->setup.context)
        assert_ok(onward_context_create(ONWARD_THREAD_SINGLE, &rank->setup.context));
    int status = btl->open(&rank->setup, named, &rank->endpoint);
    struct onward_callback_spec spec = {poll_rank, btl->arm, .argument = rank->endpoint.state};
    if (status == ONWARD_OK)
        assert_ok(onward_callback_add(rank->setup.context, &spec, &rank->poller));
    return status;
}

void rig_connect(int rank, int peer)
{
    struct onward_blob address = {ranks[peer].endpoint.address,
                                  ranks[peer].endpoint.address_length};
    assert_ok(btl->connect(ranks[rank].endpoint.state, peer, address, &ranks[rank].links[peer]));
}

void rig_close(int index)
{
    struct rank *rank = &ranks[index];
    if (!rank->poller)
        return;
    onward_callback_remove(rank->poller);
    rank->poller = NULL;
    btl->close(rank->endpoint.state);
}

void rig_start_unmet(int count, const char *parameters)
{
    assert_ok(rig_load(parameters));
    for (int rank = 0; rank < count; rank++)
        assert_ok(rig_open(rank, true));
    for (int pair = 0; pair < count * count; pair++)
        if (pair / count != pair % count)
            rig_connect(pair / count, pair % count);
}

void rig_start(int count, const char *parameters)
{
    rig_start_unmet(count, parameters);
    for (int pair = 0; pair < count * count; pair++)
        if (pair / count != pair % count)
            stream(pair / count, pair % count, 1);
}

int rig_teardown(void **state)
{
    (void)state;
    for (int rank = 0; rank < RANKS; rank++) {
        rig_close(rank);
        onward_context_destroy(ranks[rank].setup.context);
    }
    memset(ranks, 0, sizeof ranks);
    memset(hosts, 0, sizeof hosts);
    with_tcp = false;
    onward_framework_close(framework);
    framework = NULL;
    while (name_count)
        assert_ok(onward_param_set(names[--name_count], NULL));
    return 0;
}

void drive(void)
{
    static int idle_passes;
    for (int rank = 0; rank < RANKS; rank++) {
        int events = ranks[rank].poller && !ranks[rank].away
                         ? onward_progress(ranks[rank].setup.context)
                         : 0;
        assert_ok(events < 0 ? events : ONWARD_OK);
        idle_passes = events ? 0 : idle_passes + 1;
    }
    if (idle_passes > 1000)
        pause_for(200 * ONWARD_MICROSECOND);
}

void drive_for(int64_t time)
{
    DRIVE_UNTIL(onward_now() - since >= time);
}

int send_next(int from, int to, size_t length)
{
    static char payload[1 << 20];
    struct rank *rank = &ranks[from];
    struct onward_header header = {{rank->taken[to], length}};
    paint(payload, length, header.words[0] + (uint64_t)from);
    int status = btl->send(rank->links[to], header, payload, length, 0);
    memset(payload, 0, length);
    rank->taken[to] += status == ONWARD_BTL_QUEUED;
    return status;
}

void settle(int from, int to)
{
    size_t taken = ranks[from].taken[to];
    DRIVE_UNTIL(ranks[from].sent[to] == taken && ranks[to].delivered[from] == taken);
}

void stream(int from, int to, size_t count)
{
    uint64_t seed = count;
    size_t most = ranks[from].endpoint.max_payload;
    for (size_t i = 0; i < count; i++) {
        size_t lengths[] = {random_next(&seed) % 200, 0, most, random_next(&seed) % most};
        size_t length = lengths[i % 8 < 4 ? i % 8 : 0];
        DRIVE_UNTIL(send_next(from, to, length) == ONWARD_BTL_QUEUED);
    }
    settle(from, to);
}

int transfer_expect(struct transfer *transfer, int from, int to, size_t length)
{
    *transfer = (struct transfer){{calloc(1, length), length}, {malloc(length), length}};
    paint(transfer->out.data, length, length);
    return btl->bulk_receive(ranks[to].links[from], &transfer->in);
}

void transfer_send(struct transfer *transfer, int from, int to)
{
    transfer->out.key = transfer->in.key;
    assert_ok(btl->bulk_send(ranks[from].links[to], &transfer->out));
}

void transfer_free(struct transfer *transfer)
{
    free(transfer->in.data);
    free(transfer->out.data);
}

void transfer_many(int from, int to, size_t piece_size)
{
    size_t lengths[] = {1, 40000, piece_size - 1, piece_size, piece_size + 1, 7 * piece_size + 3};
    struct transfer transfers[COUNT(lengths)];
    size_t sender = ranks[from].bulks_done, receiver = ranks[to].bulks_done;
    for (size_t i = 0; i < COUNT(lengths); i++)
        while (transfer_expect(&transfers[i], from, to, lengths[i]) == ONWARD_AGAIN)
            transfer_free(&transfers[i]);
    for (size_t i = COUNT(lengths); i-- > 0;)
        transfer_send(&transfers[i], from, to);
    stream(from, to, 20);
    DRIVE_UNTIL(ranks[from].bulks_done == sender + COUNT(lengths) &&
                ranks[to].bulks_done == receiver + COUNT(lengths));
    for (size_t i = 0; i < COUNT(lengths); i++)
        transfer_free(&transfers[i]);
}
