/* The real start-up in a simulated job of 100,000 ranks on 1,000 hosts. Its 31 processes all talk
 * to each other, over TCP and shared memory. None finalizes, since phantoms take no messages. */
#include "simulation.h"
#include "support/support.h"

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SIZE = 100000, HOSTS = 1000, PER_HOST = SIZE / HOSTS, FORGOTTEN = 54320, LONG = 300 << 10 };

static struct simulation *job;
static struct process *self;

static int in_blocks(int rank)
{
    return rank / PER_HOST;
}

static int dealt_round(int rank)
{
    return rank % HOSTS;
}

/* The worst for the list of hosts: each turn is dealt in another, uneven order. */
static int scattered(int rank)
{
    int turn = rank / HOSTS, seat = rank % HOSTS;
    return turn < 2 ? seat : (seat * (40 * seat + 1) + turn) % HOSTS;
}

/* A rank */

static void set_number(const char *name, long number)
{
    char text[24];
    snprintf(text, sizeof text, "%ld", number);
    assert_ok(onward_param_set(name, text));
}

static size_t status_bytes(const char *status, const char *name)
{
    const char *line = strstr(status, name);
    assert_non_null(line);
    return strtoul(line + strlen(name), NULL, 10) << 10;
}

/* Leaves out code, which a host's ranks share. */
static void measure_memory(void)
{
    char status[4096] = "";
    FILE *file = fopen("/proc/self/status", "r");
    assert_true(file && fread(status, 1, sizeof status - 1, file) > 0);
    fclose(file);
    self->memory = status_bytes(status, "VmRSS:") - status_bytes(status, "RssFile:");
    self->peak_memory = status_bytes(status, "VmHWM:") - status_bytes(status, "RssFile:");
}

static void check_hosts_and_routes(onward_context *context)
{
    int leaders[HOSTS];
    for (int rank = SIZE; rank-- > 0;)
        leaders[job->host_of(rank)] = rank;
    for (int rank = 0; rank < SIZE; rank++) {
        bool near = job->host_of(rank) == job->host_of(self->rank);
        assert_int_equal(onward_host_of(rank), leaders[job->host_of(rank)]);
        assert_string_equal(onward_route_name(context, rank), rank == self->rank ? "self"
                                                              : near             ? "sm"
                                                                                 : "tcp");
    }
}

/* A rank that left would be lost to those that have yet to read what it sent. */
static void stay_for_the_others(onward_context *context)
{
    measure_memory();
    job->arrivals++;
    while (job->arrivals < (self->rounds + 1) * PROCESSES && !job->broken) {
        onward_progress(context);
        pause_for(ONWARD_MILLISECOND);
    }
}

static int rank_at(int distance)
{
    return job->processes[(self - job->processes + PROCESSES + distance) % PROCESSES].rank;
}

static void native_rank(void)
{
    static char out[LONG], in[LONG];
    onward_group *world;
    assert_ok(onward_init(0, &world));
    size_t fetches = self->fetches, remote = 0;
    check_hosts_and_routes(onward_group_context(world));
    paint(out, LONG, (uint64_t)self->rank);
    /* The receives name no source, so a peer may be heard from before it is known. */
    for (int distance = 1; distance < PROCESSES; distance++) {
        size_t length = distance % 10 ? 4096 : LONG;
        onward_request *send;
        assert_ok(onward_isend(world, out, length, rank_at(distance), distance, &send));
        assert_ok(onward_recv(world, in, length, ONWARD_ANY_SOURCE, distance, NULL));
        assert_ok(onward_wait(&send, NULL));
        assert_painted(in, length, (uint64_t)rank_at(-distance));
        remote += job->host_of(rank_at(distance)) != job->host_of(self->rank);
    }
    assert_int_equal(self->fetches - fetches, remote);
    assert_int_equal(onward_send(world, NULL, 0, FORGOTTEN, 0), ONWARD_ERR_PEER_LOST);
    assert_contains(onward_last_error(), "over tcp: rank 54320 has no blob");
    stay_for_the_others(onward_group_context(world));
}

static void mpi_rank(void)
{
    onward_group *world;
    MPI_Comm copy, part;
    int size, theirs;
    MPI_Init(NULL, NULL);
    for (int distance = 1; distance < PROCESSES; distance++) {
        MPI_Sendrecv(&self->rank, 1, MPI_INT, rank_at(distance), 0, &theirs, 1, MPI_INT,
                     rank_at(-distance), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        assert_int_equal(theirs, rank_at(-distance));
    }
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    MPI_Comm_split(MPI_COMM_WORLD, 0, 0, &part);
    MPI_Comm_size(part, &size);
    assert_int_equal(size, SIZE);
    assert_ok(onward_init(0, &world));
    stay_for_the_others(onward_group_context(world));
}

static void rank_beside_one_without_a_network(void)
{
    onward_group *world;
    char expected[100];
    if (self == &job->processes[7])
        assert_ok(onward_param_set("btl", "self,sm"));
    assert_int_equal(onward_init(0, &world), ONWARD_ERR_UNREACHABLE);
    snprintf(expected, sizeof expected, "no route from rank %d to rank 0 (on another host)",
             job->processes[7].rank);
    assert_contains(onward_last_error(), expected);
}

/* The job */

static void start_rank(int descriptor, int place, void (*run)(void))
{
    self = &job->processes[place];
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    alarm(120);
    assert_ok(onward_param_set("mca_base_component_path", build_path("test/framework/boot/.libs")));
    assert_ok(onward_param_set("btl_tcp_if_include", "lo"));
    assert_ok(onward_param_set("btl", "^mx"));
    assert_ok(onward_param_set("hang_base_delay", "1h")); /* the search would go to phantoms */
    set_number("boot_simulated_descriptor", descriptor);
    set_number("boot_simulated_place", place);
    run();
    _exit(0);
}

static void run_job(int (*host_of)(int rank), void (*run)(void))
{
    int descriptor = memfd_create("simulation", 0);
    assert_int_equal(ftruncate(descriptor, sizeof *job), 0);
    job = mmap(NULL, sizeof *job, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    assert_true(job != MAP_FAILED);
    job->size = SIZE;
    job->host_of = host_of;
    job->forgotten = FORGOTTEN;
    job->processes[1].rank = host_of == in_blocks ? 1 : HOSTS;
    for (int place = 2; place < PROCESSES; place++)
        job->processes[place].rank = SIZE - 1 - (place - 2) * 3331;
    for (int place = 0; place < PROCESSES; place++)
        if (fork() == 0)
            start_rank(descriptor, place, run);
    for (int status; wait(&status) > 0;)
        job->broken |= status != 0;
    close(descriptor);
    assert_false(job->broken);
}

static void show(const char *who, const struct process *process)
{
    print_message("%s: %zu rounds; %zu bytes published; %zu fetches of %zu bytes, %zu of them from "
                  "other hosts; %zu KiB, and %zu at the peak\n",
                  who, process->rounds, process->published, process->fetches, process->fetched,
                  process->fetched_from_afar, process->memory >> 10, process->peak_memory >> 10);
}

/* `list_size` bounds the bytes of the list of hosts. */
static void check_costs(size_t list_size)
{
    bool sanitized = heap_in_use() == 0;
    show("rank 0", &job->processes[0]);
    show("another", &job->processes[PROCESSES - 1]);
    for (const struct process *each = job->processes; each < job->processes + PROCESSES; each++) {
        assert_int_equal(each->rounds, 10);
        /* Four blobs of each rank of the host. Rank 0 also sums up two rounds. */
        assert_in_range(each->fetches, 1, each->rank ? 5 * PER_HOST : 5 * PER_HOST + 4 * 320);
        assert_in_range(each->fetched_from_afar, 1, each->rank ? list_size + 8192 : 41 * SIZE);
        assert_in_range(each->published, 1, each->rank ? 512 : list_size + 16384);
        if (!sanitized)
            assert_in_range(each->peak_memory, 0, 8 << 20);
    }
    munmap(job, sizeof *job);
}

static void ranks_in_blocks(void **state)
{
    (void)state;
    run_job(in_blocks, native_rank);
    check_costs(12 * HOSTS);
}

static void ranks_dealt_round(void **state)
{
    (void)state;
    run_job(dealt_round, native_rank);
    check_costs(12 * PER_HOST);
}

static void scattered_mpi_ranks_duplicate_and_split_the_world(void **state)
{
    (void)state;
    run_job(scattered, mpi_rank);
    check_costs(6 * SIZE);
}

static void a_rank_without_a_network_is_named_at_the_same_cost(void **state)
{
    (void)state;
    run_job(in_blocks, rank_beside_one_without_a_network);
    check_costs(12 * HOSTS);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ranks_in_blocks),
        cmocka_unit_test(ranks_dealt_round),
        cmocka_unit_test(scattered_mpi_ranks_duplicate_and_split_the_world),
        cmocka_unit_test(a_rank_without_a_network_is_named_at_the_same_cost),
    };
    char filter[100];
    snprintf(filter, sizeof filter, "*%s*", argc > 1 ? argv[1] : "");
    cmocka_set_test_filter(filter);
    setvbuf(stdout, NULL, _IONBF, 0);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
