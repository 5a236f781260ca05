#include "roles.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

onward_group *world;
int rank, size;
long number;

void check(int status)
{
    if (status != ONWARD_OK)
        onward_abort(1, "%s", onward_last_error());
}

void talk(void)
{
    static char out[2 << 20], in[sizeof out];
    static const size_t lengths[] = {100, sizeof out};
    for (int step = 1; step < size; step++) {
        int to = (rank + step) % size, from = (rank + size - step) % size;
        for (size_t i = 0; i < COUNT(lengths); i++) {
            onward_request *send;
            paint(out, lengths[i], (uint64_t)rank);
            check(onward_isend(world, out, lengths[i], to, 0, &send));
            check(onward_recv(world, in, lengths[i], from, 0, NULL));
            check(onward_wait(&send, NULL));
            assert_painted(in, lengths[i], (uint64_t)from);
        }
    }
}

int roles_main(int argc, char **argv, const struct role *roles, size_t count)
{
    const struct role *role = roles;
    const char *own_rank = getenv("ONWARD_RANK");
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    setvbuf(stdout, NULL, _IOLBF, 0);
    for (; argc < 2 || strcmp(role->name, argv[1]) != 0; role++)
        assert_true(role + 1 < roles + count);
    number = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
    rank = own_rank ? (int)strtol(own_rank, NULL, 10) : 0;
    if (role->before_init)
        role->before_init();
    check(onward_init(getenv("SURVIVE") ? ONWARD_INIT_SURVIVE : 0, &world));
    rank = onward_group_rank(world);
    size = onward_group_size(world);
    role->play();
    check(onward_finalize());
    return 0;
}
