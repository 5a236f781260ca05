/* What the tests of the MPI front share. A scenario is a function that runs on every rank:
 *
 *     MPI_TEST(ring) { ... }                      between MPI_Init and MPI_Finalize
 *     {MPI_SCENARIO(ring), .ranks = 3}            in the table for scenarios_main()
 */
#ifndef TEST_MPI_SUPPORT_H
#define TEST_MPI_SUPPORT_H

#include "support/support.h"

#include <mpi.h>

#define WORLD MPI_COMM_WORLD
#define MPI_SCENARIO(function) SCENARIO(function), .own_init = true

/* The body sees `rank` and `size`. */
#define MPI_TEST_AT(level, name) \
    static void name##_body(int rank, int size); \
    static void name(onward_group *unused) \
    { \
        (void)unused; \
        run_mpi(level, name##_body); \
    } \
    static void name##_body(int rank __attribute__((unused)), int size __attribute__((unused)))
#define MPI_TEST(name) MPI_TEST_AT(MPI_THREAD_SINGLE, name)

static inline void run_mpi(int level, void (*body)(int rank, int size))
{
    int provided, rank, size;
    MPI_Init_thread(NULL, NULL, level, &provided);
    assert_int_equal(provided, level);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    body(rank, size);
    MPI_Finalize();
}

/* With MPI_ERRORS_RETURN, fails unless the call gives this class and its text has these words. */
#define assert_mpi_error(call, class, words) \
    check_mpi_error((call), (class), (words), __FILE__, __LINE__)

static inline void check_mpi_error(int code, int class, const char *words, const char *file,
                                   int line)
{
    char text[MPI_MAX_ERROR_STRING];
    int found, length;
    MPI_Error_class(code, &found);
    _assert_int_equal((unsigned)found, (unsigned)class, file, line);
    MPI_Error_string(code, text, &length);
    support_assert_contains(text, words, file, line);
}

#endif
