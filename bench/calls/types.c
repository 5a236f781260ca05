/* Datatypes. Each selects about n doubles, whose places are left in `starts`. */
#include "survey.h"

static void commit_strided(int blocks, int length, int stride)
{
    n = blocks * length;
    for (int i = 0; i < n; i++)
        starts[i] = i / length * stride + i % length;
    MPI_Type_commit(&type);
}

static void column(void)
{
    MPI_Type_vector(n, 1, 8, D, &type);
    commit_strided(n, 1, 8);
}

static void face(void)
{
    int rows = n / 2 / 16 + 1;
    MPI_Type_create_subarray(3, (int[]){rows, 16, 12}, (int[]){rows, 16, 2}, (int[]){0, 0, 0},
                             MPI_ORDER_C, D, &type);
    commit_strided(rows * 16, 2, 12);
}

static void planes(void)
{
    MPI_Type_vector(n / 128 + 1, 128, 256, D, &type);
    commit_strided(n / 128 + 1, 128, 256);
}

/* Two fields out of each struct of eight doubles. */
static void particles(void)
{
    MPI_Datatype fields, one;
    MPI_Type_create_struct(2, (int[]){3, 1}, (MPI_Aint[]){0, 48}, (MPI_Datatype[]){D, MPI_INT64_T},
                           &fields);
    MPI_Type_create_resized(fields, 0, 64, &one);
    n = n / 4 * 4;
    MPI_Type_contiguous(n / 4, one, &type);
    for (int i = 0; i < n; i++)
        starts[i] = i / 4 * 8 + (i % 4 == 3 ? 6 : i % 4);
    MPI_Type_commit(&type);
}

static void irregular(void)
{
    for (int i = 0; i < n; i++)
        starts[i] = 6 * i + (int)((unsigned)i * 2654435761U >> 16) % 5;
    MPI_Type_create_indexed_block(n, 1, starts, D, &type);
    MPI_Type_commit(&type);
}

static void typed_exchange(void)
{
    MPI_Sendrecv(out, 1, type, next, 0, in, 1, type, previous, 0, WORLD, NO_STATUS);
}
static void typed_from_previous(void)
{
    for (int i = 0; i < n; i++)
        require(in[starts[i]] == value(previous, starts[i]));
}
static void pack(void)
{
    MPI_Pack(out, 1, type, in, n * 8, &(int){0}, WORLD);
}
static void packed(void)
{
    for (int i = 0; i < n; i++)
        require(in[i] == value(rank, starts[i]));
}

static void make_type(void)
{
    MPI_Datatype made;
    MPI_Type_create_subarray(3, (int[]){64, 64, 64}, (int[]){62, 62, 2}, (int[]){1, 1, 1},
                             MPI_ORDER_C, D, &made);
    MPI_Type_commit(&made);
    MPI_Type_free(&made);
}

const struct survey_case types_cases[] = {
    {"column", column, typed_exchange, typed_from_previous, {512, 16 * K, M}},
    {"face", face, typed_exchange, typed_from_previous, {16 * K, M}},
    {"planes", planes, typed_exchange, typed_from_previous, {16 * K, M}},
    {"particles", particles, typed_exchange, typed_from_previous, {16 * K, M}},
    {"irregular", irregular, typed_exchange, typed_from_previous, {16 * K, M}},
    {"pack-column", column, pack, packed, {16 * K}},
    {"pack-particles", particles, pack, packed, {16 * K}},
    {"make-type", NULL, make_type, NULL, {8}},
    {0},
};
