/* The state of the running case, and the checks that all families use. */
#include "survey.h"

#include <stdlib.h>

int rank, size, next, previous;
const char *folder;
int n, steps, epoch_open;
double *out, *in, *exposed;
int *counts, *starts;
MPI_Datatype type;
MPI_Comm comm;
MPI_Op op;
MPI_Win window;
MPI_Group partner;
MPI_File file;
MPI_Request requests[2 * MANY];

const char *running = "set-up";

void require(int holds)
{
    if (holds)
        return;
    fprintf(stderr, "rank %d: wrong result in %s\n", rank, running);
    MPI_Abort(WORLD, 3);
    abort();
}

double value(int owner, size_t at)
{
    return 1 + owner * 4099.0 + (double)(at % 4093);
}

void holds_block(size_t to, int owner, size_t from)
{
    for (int i = 0; i < n; i++)
        require(in[to + i] == value(owner, from + i));
}

void from_previous(void)
{
    holds_block(0, previous, 0);
}
void from_self(void)
{
    holds_block(0, rank, 0);
}

void make_buffers(size_t room)
{
    out = malloc(room * sizeof *out);
    in = malloc(room * sizeof *in);
    counts = malloc(size * sizeof *counts);
    starts = malloc(((size_t)n + 256 + size) * sizeof *starts);
    require(out && in && counts && starts);
    for (size_t i = 0; i < room; i++) {
        out[i] = value(rank, i);
        in[i] = -1;
    }
}

void free_buffers(void)
{
    free(out);
    free(in);
    free(counts);
    free(starts);
}
