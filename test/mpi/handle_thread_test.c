/* Threads turn handles into ints and back while the tables grow. */
#include "mpi/support.h"

#include <pthread.h>

enum { THREADS = 3, EACH = 1500 };
static MPI_Info infos[THREADS * EACH];
static int numbers[THREADS][THREADS * EACH];

/* Every thread converts every handle, each starting at a different one. */
static void *convert(void *argument)
{
    size_t thread = (size_t)argument;
    for (size_t step = 0; step < COUNT(infos); step++) {
        size_t i = (thread * EACH + step) % COUNT(infos);
        int number = MPI_Info_toint(infos[i]);
        numbers[thread][i] = MPI_Info_fromint(number) == infos[i] ? number : 0;
    }
    return NULL;
}

MPI_TEST_AT(MPI_THREAD_MULTIPLE, threads_agree_on_numbers)
{
    pthread_t threads[THREADS];
    for (size_t i = 0; i < COUNT(infos); i++)
        MPI_Info_create(&infos[i]);
    for (size_t t = 0; t < THREADS; t++)
        assert_int_equal(pthread_create(&threads[t], NULL, convert, (void *)t), 0);
    for (size_t t = 0; t < THREADS; t++)
        pthread_join(threads[t], NULL);
    for (size_t i = 0; i < COUNT(infos); i++) {
        for (size_t t = 0; t < THREADS; t++)
            assert_int_equal(numbers[t][i], MPI_Info_toint(infos[i]));
        MPI_Info_free(&infos[i]);
    }
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {MPI_SCENARIO(threads_agree_on_numbers), .ranks = 1},
    };
    return scenarios_main(argc, argv, scenarios, COUNT(scenarios), NULL);
}
