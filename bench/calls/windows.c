/* One-sided. A window has 2n doubles: n that a put or sum lands in, and n to get. */
#include "survey.h"

static void from_next(void)
{
    holds_block(0, next, 0);
}

static void fill_window(void)
{
    MPI_Group all;
    MPI_Comm_group(WORLD, &all);
    MPI_Group_incl(all, 1, &next, &partner);
    MPI_Group_free(&all);
    memset(exposed, 0, n * sizeof *exposed);
    memcpy(exposed + n, out, n * sizeof *exposed);
}

static void allocated(void)
{
    MPI_Win_allocate(16 * (MPI_Aint)n, 8, MPI_INFO_NULL, WORLD, &exposed, &window);
    fill_window();
}

static void created(void)
{
    exposed = in + n;
    MPI_Win_create(exposed, 16 * (MPI_Aint)n, 8, MPI_INFO_NULL, WORLD, &window);
    fill_window();
}

static void open_epoch(void)
{
    MPI_Barrier(WORLD);
    MPI_Win_lock_all(0, window);
    epoch_open = 1;
}
static void allocated_open(void)
{
    allocated();
    open_epoch();
}
static void created_open(void)
{
    created();
    open_epoch();
}
static void flush(void)
{
    MPI_Win_flush(next, window);
}
static void put(void)
{
    MPI_Put(out, n, D, next, 0, n, D, window);
    flush();
}
static void get(void)
{
    MPI_Get(in, n, D, next, n, n, D, window);
    flush();
}
static void accumulate(void)
{
    MPI_Accumulate(out, n, D, next, 0, n, D, MPI_SUM, window);
    flush();
}
static void fetch_add(void)
{
    MPI_Fetch_and_op(out, in, D, next, 0, MPI_SUM, window);
    flush();
}
static void fenced_put(void)
{
    MPI_Win_fence(0, window);
    MPI_Put(out, n, D, next, 0, n, D, window);
    MPI_Win_fence(0, window);
}

static void locked_put(void)
{
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, window);
    MPI_Put(out, n, D, next, 0, n, D, window);
    MPI_Win_unlock(next, window);
}

static void posted_put(void)
{
    MPI_Win_post(partner, 0, window);
    MPI_Win_start(partner, 0, window);
    MPI_Put(out, n, D, next, 0, n, D, window);
    MPI_Win_complete(window);
    MPI_Win_wait(window);
}

static void landed(void)
{
    MPI_Barrier(WORLD);
    if (!epoch_open)
        MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, window);
    MPI_Win_sync(window);
    for (int i = 0; i < n; i++)
        require(exposed[i] == value(previous, i));
    if (!epoch_open)
        MPI_Win_unlock(rank, window);
}

static void make_window(void)
{
    MPI_Win_allocate(8 * (MPI_Aint)n, 8, MPI_INFO_NULL, WORLD, &exposed, &window);
    MPI_Win_free(&window);
}

const struct survey_case windows_cases[] = {
    {"put", allocated_open, put, landed, {8, M}},
    {"get", allocated_open, get, from_next, {8, M}},
    {"accumulate", allocated_open, accumulate, landed, {8, 256 * K}},
    {"fetch-add", allocated_open, fetch_add, landed, {8}},
    {"locked-put", allocated, locked_put, landed, {8}},
    {"fenced-put", allocated, fenced_put, landed, {8, 32 * K}},
    {"posted-put", allocated, posted_put, landed, {8}},
    {"own-put", created_open, put, landed, {8, M}},
    {"own-get", created_open, get, from_next, {8, M}},
    {"own-accumulate", created_open, accumulate, landed, {8, 256 * K}},
    {"own-fetch-add", created_open, fetch_add, landed, {8}},
    {"own-fenced-put", created, fenced_put, landed, {8, 32 * K}},
    {"make-window", NULL, make_window, NULL, {64 * K}},
    {0},
};
