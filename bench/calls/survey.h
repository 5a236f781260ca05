/* What the survey's families of cases share. The sources are plain MPI, to run on every library. */
#ifndef BENCH_SURVEY_H
#define BENCH_SURVEY_H

#include <mpi.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define D MPI_DOUBLE
#define NO_STATUS MPI_STATUS_IGNORE
enum { K = 1024, M = K * K, MANY = 1000, COLD = 16 * M };

/* For each size: prepare() runs once, step() is timed, and check() follows one more step. */
struct survey_case {
    const char *name;
    void (*prepare)(void), (*step)(void), (*check)(void);
    size_t bytes[8];
};

/* Each ends with a case that has no name. */
extern const struct survey_case messages_cases[], types_cases[], collectives_cases[],
    planned_cases[], windows_cases[], files_cases[];

extern int rank, size, next, previous;
extern const char *folder, *running;

/* The state of the running case, which main.c frees. `n` is its size in doubles. */
extern int n, steps, epoch_open;
extern double *out, *in, *exposed;
extern int *counts, *starts;
extern MPI_Datatype type;
extern MPI_Comm comm;
extern MPI_Op op;
extern MPI_Win window;
extern MPI_Group partner;
extern MPI_File file;
extern MPI_Request requests[2 * MANY];

/* Makes `out` and `in`, of `room` doubles each, with `counts` and `starts`. */
void make_buffers(size_t room);
void free_buffers(void);

/* Aborts the job if a result is wrong. */
void require(int holds);
/* What `out[at]` holds on rank `owner`. */
double value(int owner, size_t at);
/* Requires that n doubles from `in[to]` on are those of `owner` from `out[from]` on. */
void holds_block(size_t to, int owner, size_t from);
void from_previous(void);
void from_self(void);

#endif
