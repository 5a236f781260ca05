/* Point to point. A step that goes there and back is timed whole. */
#include "survey.h"

static void there_and_back(double *from, double *to, int count, MPI_Datatype of,
                           int (*send)(const void *, int, MPI_Datatype, int, int, MPI_Comm))
{
    if (rank == 0)
        send(from, count, of, 1, 0, WORLD);
    MPI_Recv(to, count, of, previous, 0, WORLD, NO_STATUS);
    if (rank == 1)
        send(from, count, of, 0, 0, WORLD);
}

static void round_trip(void)
{
    there_and_back(out, in, n, D, MPI_Send);
}
static void synchronous(void)
{
    there_and_back(out, in, n, D, MPI_Ssend);
}
static void buffered(void)
{
    there_and_back(out, in, n, D, MPI_Bsend);
}
static void exchange(void)
{
    MPI_Sendrecv(out, n, D, next, 0, in, n, D, previous, 0, WORLD, NO_STATUS);
}
static void to_self(void)
{
    MPI_Sendrecv(out, n, D, rank, 0, in, n, D, rank, 0, WORLD, NO_STATUS);
}

/* As a halo does: what is sent has just been written, and what arrives is read. */
static void fresh(void (*move)(void))
{
    static volatile double seen;
    memcpy(out + n, out, n * sizeof *out);
    memcpy(out, out + n, n * sizeof *out);
    move();
    double sum = 0;
    for (int i = 0; i < n; i += 8)
        sum += in[i];
    seen += sum;
}

static void fresh_exchange(void)
{
    fresh(exchange);
}
static void fresh_round_trip(void)
{
    fresh(round_trip);
}

/* Each step uses memory that no cache holds. */
static void cold(void)
{
    size_t at = (size_t)steps++ % (COLD / n) * n;
    there_and_back(out + at, in + at, n, D, MPI_Send);
}

static void probed(void)
{
    MPI_Status status;
    int count;
    if (rank == 0)
        MPI_Send(out, n, D, 1, 0, WORLD);
    MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
    MPI_Get_count(&status, D, &count);
    MPI_Recv(in, count, D, status.MPI_SOURCE, status.MPI_TAG, WORLD, NO_STATUS);
    if (rank == 1)
        MPI_Send(out, n, D, 0, 0, WORLD);
}

static void persistent_pair(void)
{
    MPI_Recv_init(in, n, D, previous, 0, WORLD, &requests[0]);
    MPI_Send_init(out, n, D, next, 0, WORLD, &requests[1]);
}

static void start_pair(void)
{
    MPI_Startall(2, requests);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

/* One message for each double, taken one at a time. */
static void wait_any(void)
{
    int count = n < MANY ? n : MANY, which;
    for (int i = 0; i < count; i++)
        MPI_Irecv(in + i, i < count - 1 ? 1 : n - i, D, previous, i, WORLD, &requests[i]);
    for (int i = 0; i < count; i++)
        MPI_Isend(out + i, i < count - 1 ? 1 : n - i, D, next, i, WORLD, &requests[MANY + i]);
    for (int i = 0; i < count; i++)
        MPI_Waitany(count, requests, &which, NO_STATUS);
    MPI_Waitall(count, requests + MANY, MPI_STATUSES_IGNORE);
}

const struct survey_case messages_cases[] = {
    {"round-trip",
     NULL,
     round_trip,
     from_previous,
     {64, 512, 2 * K, 12 * K, 24 * K, 256 * K, 32 * M}},
    {"exchange", NULL, exchange, from_previous, {8, K, 8 * K, 32 * K, 256 * K, 4 * M}},
    {"fresh-round-trip", NULL, fresh_round_trip, from_previous, {24 * K, 256 * K, 4 * M}},
    {"fresh-exchange", NULL, fresh_exchange, from_previous, {8 * K, 32 * K, 256 * K, 4 * M}},
    {"cold", NULL, cold, from_previous, {4 * K, 64 * K, M}},
    {"synchronous", NULL, synchronous, from_previous, {8}},
    {"buffered", NULL, buffered, from_previous, {K, 128 * K}},
    {"probed", NULL, probed, from_previous, {8, 64 * K}},
    {"persistent", persistent_pair, start_pair, from_previous, {8, 32 * K}},
    {"wait-any", NULL, wait_any, from_previous, {256, 8000}},
    {"self", NULL, to_self, from_self, {8, 256 * K}},
    {0},
};
