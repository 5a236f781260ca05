/* verbs_job ROUTE [MIB]: what test/verbs runs in its guest, where starting a job is the dear part.
 * Each rank is a host of its own, and must reach the next by ROUTE. The longest buffer has MIB.
 * With UNPROVED in the environment, the pair is like one that a large job's proof leaves out. */
#include "framework/rma/setting.h"

#include <onward/btl.h>
#include <string.h>
#include <sys/mman.h>

static onward_group *world;
static int next, previous;

static void pass_on(const char *out, char *in, size_t length)
{
    onward_request *send;
    memset(in, 0, length);
    assert_ok(onward_isend(world, out, length, next, 0, &send));
    assert_ok(onward_recv(world, in, length, previous, 0, NULL));
    assert_ok(onward_wait(&send, NULL));
    assert_int_equal(memcmp(in, out, length), 0);
}

static void messages(const char *out, char *in, size_t most)
{
    size_t lengths[] = {0, 8, 16352, 16353, 40000, 300000, most};
    for (size_t i = 0; i < COUNT(lengths); i++)
        pass_on(out, in, lengths[i]);
}

static void burst(void)
{
    enum { BURST = 1000 };
    for (int i = 0; i < BURST; i++)
        assert_ok(onward_send(world, &i, sizeof i, next, 1));
    for (int i = 0, got; i < BURST; i++) {
        assert_ok(onward_recv(world, &got, sizeof got, previous, 1, NULL));
        assert_int_equal(got, i);
    }
}

static void window(const char *out, char *in, size_t length)
{
    onward_window *window;
    char *exposed = calloc(1, length);
    assert_ok(onward_window_expose(world, exposed, length, &window));
    assert_ok(onward_put(window, out, length, next, 0));
    assert_ok(onward_window_fence(window));
    assert_int_equal(memcmp(exposed, out, length), 0);
    memset(in, 0, length);
    assert_ok(onward_get(window, in, length, previous, 0));
    assert_ok(onward_window_fence(window));
    assert_int_equal(memcmp(in, out, length), 0);
    assert_ok(onward_window_free(window));
    free(exposed);
}

static void skip_the_proof(void)
{
    static struct onward_component component;
    static struct onward_btl ops;
    onward_framework *framework;
    const struct onward_candidate *candidate;
    assert_ok(onward_framework_open(&onward_btl_framework, &framework));
    for (size_t i = 0; (candidate = onward_framework_candidate(framework, i)); i++) {
        if (strcmp(candidate->component->name, "mx") != 0)
            continue;
        component = *candidate->component;
        ops = *(const struct onward_btl *)component.ops;
        ops.prove = NULL;
        component.ops = &ops;
        ((struct onward_candidate *)candidate)->component = &component;
    }
}

int main(int argc, char **argv)
{
    if (argc < 2)
        return 2;
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    ranks_per_host = 1;
    if (getenv("UNPROVED"))
        skip_the_proof();
    assert_ok(onward_init(0, &world));
    int rank = onward_group_rank(world), size = onward_group_size(world);
    next = (rank + 1) % size;
    previous = (rank + size - 1) % size;
    assert_string_equal(onward_route_name(onward_group_context(world), next), argv[1]);

    size_t most = ((argc > 2 ? strtoul(argv[2], NULL, 10) : 2) << 20) + 1;
    char *in = malloc(most);
    burst();
    /* Each time with new memory, of which no registration can be cached. */
    for (int read_only = 0; read_only < 2; read_only++) {
        char *out = mmap(NULL, most, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        paint(out, most, (uint64_t)read_only);
        assert_int_equal(mprotect(out, most, read_only ? PROT_READ : PROT_READ | PROT_WRITE), 0);
        messages(out, in, most);
        window(out, in, (1 << 20) + 1);
    }
    free(in);
    assert_ok(onward_finalize());
    if (rank == 0)
        printf("all is well over %s\n", argv[1]);
    return 0;
}
