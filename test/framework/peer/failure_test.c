/* Who hears of a dead rank, and what then ends. */
#include "support/support.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static onward_group *join(void)
{
    onward_group *world;
    assert_ok(onward_init(ONWARD_INIT_SURVIVE, &world));
    return world;
}

static void leave(void)
{
    assert_int_equal(onward_finalize(), ONWARD_ERR_PEER_LOST);
    onward_log("survived");
}

/* The listener speaks first. A send that still had to connect could fail by the death that it
 * causes. */
static void listen_to(onward_group *group, int rank)
{
    assert_ok(onward_send(group, NULL, 0, rank, 1));
    assert_ok(onward_recv(group, NULL, 0, rank, 1, NULL));
}

static void tell(onward_group *group, int rank)
{
    assert_ok(onward_recv(group, NULL, 0, rank, 1, NULL));
    assert_ok(onward_send(group, NULL, 0, rank, 1));
}

static void die_when_told(onward_group *group, int by)
{
    listen_to(group, by);
    raise(SIGKILL);
}

static void a_further_context_hears_of_it(onward_group *unused)
{
    onward_group *world = join(), *further;
    (void)unused;
    assert_ok(onward_world_create(1, ONWARD_THREAD_SINGLE, &further));
    if (onward_group_rank(world) == 1)
        die_when_told(further, 0);
    tell(further, 1);
    assert_int_equal(onward_recv(further, NULL, 0, 1, 0, NULL), ONWARD_ERR_PEER_LOST);
    assert_int_equal(onward_recv(world, NULL, 0, 1, 0, NULL), ONWARD_ERR_PEER_LOST);
    leave();
}

/* Ranks 0 and 1 are one group, and 3 and 2 another, which is freed under its receive. Rank 3 dies.
 */
static void a_wildcard_counts_its_own_group(onward_group *unused)
{
    onward_group *world = join(), *pair;
    onward_request *request;
    struct onward_result result;
    int rank = onward_group_rank(world);
    (void)unused;
    assert_ok(onward_group_split(world, rank / 2, rank < 2 ? rank : -rank, &pair));
    assert_ok(onward_irecv(pair, NULL, 0, ONWARD_ANY_SOURCE, 0, &request));
    if (rank == 3) {
        for (int i = 0; i < 2; i++)
            listen_to(world, i);
        die_when_told(world, 2);
    }
    if (rank == 2)
        onward_group_free(pair);
    tell(world, 3);
    assert_int_equal(onward_recv(world, NULL, 0, 3, 0, NULL), ONWARD_ERR_PEER_LOST);
    if (rank < 2)
        assert_ok(onward_send(pair, NULL, 0, 1 - rank, 0));
    assert_int_equal(onward_wait(&request, &result), rank < 2 ? ONWARD_OK : ONWARD_ERR_PEER_LOST);
    assert_int_equal(result.source, rank < 2 ? 1 - rank : 0);
    leave();
}

struct witness {
    int handled, handled_before_loss, losses;
};

static int count_message(const struct onward_active *message, void *witness)
{
    assert_ok(message->status);
    ((struct witness *)witness)->handled++;
    return ONWARD_OK;
}

static void count_loss(int rank, const char *why, void *argument)
{
    struct witness *witness = argument;
    assert_int_equal(rank, 1);
    assert_true(strlen(why) > 0);
    witness->handled_before_loss = witness->handled;
    witness->losses++;
}

static bool has_lost(void *witness)
{
    return ((struct witness *)witness)->losses > 0;
}

static void an_observer_is_told_once_after_the_last_message(onward_group *unused)
{
    static struct witness witness;
    onward_group *world = join();
    onward_context *context = onward_group_context(world);
    (void)unused;
    assert_ok(
        onward_active_set(context, 0, &(struct onward_active_spec){count_message, NULL, &witness}));
    assert_ok(onward_loss_observe(context, count_loss, &witness));
    assert_ok(onward_barrier(world));
    if (onward_group_rank(world) == 1) {
        for (int i = 0; i < 3; i++)
            assert_ok(onward_active_send(context, 0, 0, &i, sizeof i, NULL, NULL));
        assert_ok(onward_send(world, NULL, 0, 0, 0));
        raise(SIGKILL);
    }
    assert_ok(onward_wait_until(context, has_lost, &witness, ONWARD_FOREVER));
    assert_ok(onward_active_send(context, 1, 0, NULL, 0, NULL, NULL));
    assert_int_equal(onward_finalize(), ONWARD_ERR_PEER_LOST);
    assert_true(witness.losses == 1 && witness.handled_before_loss == 3);
    onward_log("survived");
}

/* Rank 0 is away while the others send and die, so it finds their data and the launcher's news
 * together. The first messages open TCP's windows, and let shared memory pipeline. */
static void what_the_dead_had_sent_arrives(onward_group *unused)
{
    enum { RANKS = 4, LENGTH = 65 << 10, SHORT = 100, WARM_UPS = 8 };
    static char data[LENGTH];
    onward_group *world = join();
    int pid = getpid(), pids[RANKS];
    (void)unused;
    assert_ok(onward_allgather(world, &pid, pids, sizeof pid));
    if (onward_group_rank(world) > 0) {
        paint(data, LENGTH, 1);
        for (int i = 0; i < WARM_UPS; i++)
            assert_ok(onward_send(world, data, LENGTH, 0, 0));
        assert_ok(onward_recv(world, NULL, 0, 0, 1, NULL));
        assert_ok(onward_send(world, data, LENGTH, 0, 0));
        assert_ok(onward_send(world, data, SHORT, 0, 0));
        raise(SIGKILL);
    }
    for (int i = 0; i < (RANKS - 1) * WARM_UPS; i++)
        assert_ok(onward_recv(world, data, LENGTH, ONWARD_ANY_SOURCE, 0, NULL));
    for (int rank = 1; rank < RANKS; rank++)
        assert_ok(onward_send(world, NULL, 0, rank, 1));
    for (int rank = 1; rank < RANKS; rank++)
        while (kill(pids[rank], 0) == 0)
            pause_for(ONWARD_MILLISECOND);
    pause_for(20 * ONWARD_MILLISECOND);
    for (int rank = 1; rank < RANKS; rank++) {
        memset(data, 0, LENGTH);
        assert_ok(onward_recv(world, data, LENGTH, rank, 0, NULL));
        assert_painted(data, LENGTH, 1);
        assert_ok(onward_recv(world, data, SHORT, rank, 0, NULL));
    }
    leave();
}

int main(int argc, char **argv)
{
#define SURVIVES .own_init = true, .status = 128 + SIGKILL, .says = "survived"
    static const struct scenario scenarios[] = {
        {SCENARIO(a_further_context_hears_of_it), .ranks = 2, SURVIVES},
        {SCENARIO(a_wildcard_counts_its_own_group), .ranks = 4, SURVIVES},
        {SCENARIO(what_the_dead_had_sent_arrives), .ranks = 4, .mca = "btl_sm_way=ring", SURVIVES},
        {SCENARIO(an_observer_is_told_once_after_the_last_message), .ranks = 2, SURVIVES},
    };
    return scenarios_main(argc, argv, scenarios, COUNT(scenarios),
                          WORDS("btl=self,sm", "btl=self,sm progress=async", "btl=self,tcp"));
}
