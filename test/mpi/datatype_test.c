/* Datatypes, against a model that lists where each byte of the stream lies. */
#include "mpi/support.h"

#include <stdlib.h>
#include <string.h>

enum { MOST = 1 << 18, REACH = 1 << 22 };

struct model {
    MPI_Datatype type;
    MPI_Aint extent;
    int size;
    MPI_Aint *places;
};

static uint64_t seed = 1;

static int pick(int low, int high)
{
    return low + (int)(random_next(&seed) % (uint64_t)(high - low + 1));
}

static void add_block(struct model *model, MPI_Aint at, int length, const struct model *part)
{
    assert_true(model->size + length * part->size <= MOST);
    for (int i = 0; i < length; i++)
        for (int byte = 0; byte < part->size; byte++)
            model->places[model->size++] = at + i * part->extent + part->places[byte];
}

static void model_free(struct model *model)
{
    MPI_Type_free(&model->type);
    free(model->places);
}

static void make_leaf(struct model *model)
{
    static const MPI_Datatype leaves[] = {
        MPI_CHAR,       MPI_SHORT,    MPI_INT, MPI_DOUBLE, MPI_C_DOUBLE_COMPLEX,
        MPI_DOUBLE_INT, MPI_SHORT_INT};
    MPI_Datatype leaf = leaves[pick(0, sizeof leaves / sizeof(MPI_Datatype) - 1)];
    MPI_Type_dup(leaf, &model->type);
    MPI_Type_size(leaf, &model->size);
    for (int i = 0; i < model->size; i++)
        model->places[i] = leaf == MPI_SHORT_INT && i >= 2 ? i + 2 : i;
}

static void make_subarray(struct model *model, const struct model *part)
{
    int sizes[] = {3, 4}, parts[] = {pick(1, 2), pick(1, 3)}, starts[] = {pick(0, 1), pick(0, 1)};
    int fast = pick(0, 1), slow = 1 - fast;
    MPI_Type_create_subarray(2, sizes, parts, starts, fast ? MPI_ORDER_C : MPI_ORDER_FORTRAN,
                             part->type, &model->type);
    for (int i = starts[slow]; i < starts[slow] + parts[slow]; i++)
        add_block(model, (i * sizes[fast] + starts[fast]) * part->extent, parts[fast], part);
}

/* An element is a rank's if its block falls to that rank's place in the grid. */
static void make_darray(struct model *model, const struct model *part)
{
    static const int ways[] = {MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC, MPI_DISTRIBUTE_NONE};
    int sizes[2], hows[2], given[2], blocks[2], grid[2], fast = pick(0, 1), slow = 1 - fast;
    for (int d = 0; d < 2; d++) {
        sizes[d] = pick(1, 4 + 3 * d);
        hows[d] = ways[pick(0, 2)];
        grid[d] = hows[d] == MPI_DISTRIBUTE_NONE ? 1 : pick(1, 3);
        blocks[d] = hows[d] == MPI_DISTRIBUTE_CYCLIC ? 1 : (sizes[d] + grid[d] - 1) / grid[d];
        given[d] = pick(0, 1) ? MPI_DISTRIBUTE_DFLT_DARG : (blocks[d] += pick(0, 2));
    }
    int rank = pick(0, grid[0] * grid[1] - 1), places[] = {rank / grid[1], rank % grid[1]};
    MPI_Type_create_darray(grid[0] * grid[1], rank, 2, sizes, hows, given, grid,
                           fast ? MPI_ORDER_C : MPI_ORDER_FORTRAN, part->type, &model->type);
    for (int i = 0; i < sizes[slow]; i++)
        for (int j = 0; j < sizes[fast]; j++)
            if (i / blocks[slow] % grid[slow] == places[slow] &&
                j / blocks[fast] % grid[fast] == places[fast])
                add_block(model, (i * sizes[fast] + j) * part->extent, 1, part);
}

static struct model make_model(int depth);

static void make_derived(struct model *model, int depth)
{
    struct model part = make_model(depth - 1), other = make_model(depth - 1);
    int kind = pick(0, 10), count = pick(kind == 0 ? 0 : 1, 3), lengths[3], steps[3];
    MPI_Aint bytes[3];
    MPI_Datatype old = part.type, types[] = {old, other.type, old}, *made = &model->type;
    for (int i = 0; i < 3; i++) {
        lengths[i] = i == 0 || kind >= 5 ? pick(i ? 0 : 1, 3) : lengths[0];
        steps[i] = kind == 1 || kind == 2 ? (i < 2 ? i * pick(-4, 4) : 2 * steps[1]) : pick(-4, 6);
        bytes[i] = steps[i] * (kind == 1 || kind == 3 || kind == 5 ? part.extent : 12);
    }
    if (kind == 0)
        MPI_Type_contiguous(count, old, made);
    else if (kind == 1)
        MPI_Type_vector_c(count, lengths[0], steps[1], old, made);
    else if (kind == 2)
        MPI_Type_create_hvector(count, lengths[0], bytes[1], old, made);
    else if (kind == 3)
        MPI_Type_create_indexed_block(count, lengths[0], steps, old, made);
    else if (kind == 4)
        MPI_Type_create_hindexed_block(count, lengths[0], bytes, old, made);
    else if (kind == 5)
        MPI_Type_indexed(count, lengths, steps, old, made);
    else if (kind == 6)
        MPI_Type_create_hindexed(count, lengths, bytes, old, made);
    else if (kind == 7)
        MPI_Type_create_struct(count, lengths, bytes, types, made);
    else if (kind == 8)
        MPI_Type_create_resized(old, bytes[0], bytes[1], made);
    else if (kind == 9)
        make_subarray(model, &part);
    else
        make_darray(model, &part);
    if (kind == 0 || kind == 8)
        add_block(model, 0, kind ? 1 : count, &part);
    for (int i = 0; kind > 0 && kind < 8 && i < count; i++)
        add_block(model, bytes[i], lengths[i], kind == 7 && i == 1 ? &other : &part);
    model_free(&part);
    model_free(&other);
}

static struct model make_model(int depth)
{
    struct model model = {.places = malloc(MOST * sizeof(MPI_Aint))};
    MPI_Aint lb, true_lb, true_extent;
    int size;
    assert_non_null(model.places);
    if (depth)
        make_derived(&model, depth);
    else
        make_leaf(&model);
    MPI_Type_commit(&model.type);
    MPI_Type_size(model.type, &size);
    MPI_Type_get_extent(model.type, &lb, &model.extent);
    MPI_Type_get_true_extent(model.type, &true_lb, &true_extent);
    assert_int_equal(size, model.size);
    MPI_Aint low = size ? model.places[0] : 0, high = low;
    for (int i = 0; i < size; i++) {
        low = model.places[i] < low ? model.places[i] : low;
        high = model.places[i] >= high ? model.places[i] + 1 : high;
    }
    assert_true(true_lb == low && true_extent == high - low);
    return model;
}

/* Long streams travel in pieces, which start anywhere in a type. Where a type names a byte twice,
 * both copies in its own stream are equal, so the order of unpacking does not matter. */
MPI_TEST(random_types_match_the_model)
{
    static char memory[2 * REACH], copy[2 * REACH], expected[2 * REACH], stream[MOST], got[MOST];
    paint(memory, sizeof memory, 3);
    for (int round = 0; round < 150; round++) {
        struct model model = make_model(1 + round % 3);
        int count = round % 5 || !model.size ? pick(1, 3) : MOST / model.size, length = 0,
            position = 0;
        while (count * labs(model.extent) > REACH / 2)
            count /= 2;
        for (int i = 0; i < count; i++)
            for (int byte = 0; byte < model.size; byte++) {
                MPI_Aint at = REACH + i * model.extent + model.places[byte];
                copy[at] = (char)~memory[at];
                stream[length++] = expected[at] = memory[at];
            }
        MPI_Pack(memory + REACH, count, model.type, got, MOST, &position, WORLD);
        assert_int_equal(position, length);
        assert_true(memcmp(got, stream, (size_t)length) == 0);
        memset(got, 0, MOST);
        MPI_Sendrecv(memory + REACH, count, model.type, 1 - rank, 0, got, length, MPI_PACKED,
                     1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
        assert_true(memcmp(got, stream, (size_t)length) == 0);
        MPI_Sendrecv(stream, length, MPI_PACKED, 1 - rank, 0, copy + REACH, count, model.type,
                     1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
        assert_true(memcmp(copy, expected, sizeof copy) == 0);
        model_free(&model);
    }
}

/* Compares packing and unpacking `runs` runs of bytes with a plain loop, and frees the type. */
static void check_runs(MPI_Datatype type, int runs, const int *lengths, const int *places)
{
    static char memory[1 << 16], copy[1 << 16], expected[1 << 16], stream[1 << 16], got[1 << 16];
    int length = 0, end = places[runs - 1] + lengths[runs - 1] + 64;
    paint(memory, (size_t)end, (unsigned)end);
    memset(copy, 0, (size_t)end);
    memset(expected, 0, (size_t)end);
    for (int i = 0; i < runs; length += lengths[i++]) {
        memcpy(stream + length, memory + places[i], (size_t)lengths[i]);
        memcpy(expected + places[i], memory + places[i], (size_t)lengths[i]);
    }
    got[length] = 1;
    MPI_Type_commit(&type);
    MPI_Pack(memory, 1, type, got, length, &(int){0}, WORLD);
    assert_true(memcmp(got, stream, (size_t)length) == 0 && got[length] == 1);
    MPI_Unpack(stream, length, &(int){0}, copy, 1, type, WORLD);
    assert_true(memcmp(copy, expected, (size_t)end) == 0);
    MPI_Type_free(&type);
}

/* Each loop has a form for each class of length: strided, listed, varied, and tiles of pairs. */
MPI_TEST(every_length_is_copied_exactly)
{
    enum { RUNS = 150 };
    int lengths[RUNS], places[RUNS];
    MPI_Datatype type, pair;
    for (int length = 1; length < 300; length++)
        for (int form = 0; form < 4; form++) {
            int runs = 2 * pick(2, RUNS / 2), stride = length + 9;
            for (int i = 0; i < runs; i++) {
                lengths[i] = form == 2 ? pick(1, length) : form == 3 && i % 2 ? 3 : length;
                places[i] = i * stride + (form == 1 || form == 2 ? pick(0, 9) : 0);
            }
            MPI_Type_indexed(form == 3 ? 2 : runs, lengths, places, MPI_CHAR, &type);
            if (form == 3) {
                pair = type;
                MPI_Type_create_hvector(runs / 2, 1, 2L * stride, pair, &type);
                MPI_Type_free(&pair);
            }
            check_runs(type, runs, lengths, places);
        }
}

/* More dimensions than a shape has loops for. Each digit of a run's number is one coordinate. */
MPI_TEST(many_dimensions_are_packed)
{
    enum { DIMENSIONS = 8, RUNS = 1 << (DIMENSIONS - 1) };
    int sizes[DIMENSIONS], parts[DIMENSIONS], starts[DIMENSIONS], lengths[RUNS], places[RUNS];
    MPI_Datatype type;
    for (int d = 0; d < DIMENSIONS; d++)
        sizes[d] = 3, parts[d] = 2, starts[d] = 1;
    for (int i = 0; i < RUNS; i++) {
        lengths[i] = 2, places[i] = 1;
        for (int digit = 0, stride = 3; digit < DIMENSIONS - 1; digit++, stride *= 3)
            places[i] += (1 + (i >> digit & 1)) * stride;
    }
    MPI_Type_create_subarray(DIMENSIONS, sizes, parts, starts, MPI_ORDER_C, MPI_CHAR, &type);
    check_runs(type, RUNS, lengths, places);
}

MPI_TEST(columns_are_transposed)
{
    enum { ROWS = 70, COLUMNS = 131 };
    static int matrix[ROWS][COLUMNS], transposed[COLUMNS][ROWS], copy[ROWS][COLUMNS];
    MPI_Datatype column, type;
    paint(matrix, sizeof matrix, 2);
    MPI_Type_vector(ROWS, 1, COLUMNS, MPI_INT, &column);
    MPI_Type_create_resized(column, 0, sizeof(int), &type);
    MPI_Type_commit(&type);
    MPI_Pack(matrix, COLUMNS, type, transposed, sizeof transposed, &(int){0}, WORLD);
    for (int i = 0; i < ROWS * COLUMNS; i++)
        assert_int_equal(transposed[i / ROWS][i % ROWS], matrix[i % ROWS][i / ROWS]);
    MPI_Sendrecv(transposed, ROWS * COLUMNS, MPI_INT, 1 - rank, 0, copy, COLUMNS, type, 1 - rank, 0,
                 WORLD, MPI_STATUS_IGNORE);
    assert_memory_equal(copy, matrix, sizeof matrix);
    MPI_Type_free(&column);
    MPI_Type_free(&type);
}

static void assert_bounds(MPI_Datatype type, MPI_Count lb, MPI_Count extent)
{
    MPI_Count found_lb, found_extent;
    MPI_Type_get_extent_c(type, &found_lb, &found_extent);
    assert_int_equal(found_lb, lb);
    assert_int_equal(found_extent, extent);
    MPI_Type_free(&type);
}

MPI_TEST(bounds_follow_the_standard)
{
    MPI_Datatype type, resized;
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 8},
                           (MPI_Datatype[]){MPI_DOUBLE, MPI_CHAR}, &type);
    assert_bounds(type, 0, sizeof(struct {
                      double a;
                      char b;
                  }));
    MPI_Type_vector(3, 2, -4, MPI_INT, &type);
    assert_bounds(type, -32, 40);
    MPI_Type_indexed(2, (int[]){0, 1}, (int[]){-9, 2}, MPI_INT, &type);
    assert_bounds(type, 8, 4);
    MPI_Type_create_subarray(2, (int[]){3, 5}, (int[]){1, 1}, (int[]){1, 1}, MPI_ORDER_C, MPI_INT,
                             &type);
    assert_bounds(type, 0, 60);
    MPI_Type_create_resized(MPI_INT, -3, 9, &resized);
    MPI_Type_contiguous(2, resized, &type);
    assert_bounds(type, -3, 18);
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 40},
                           (MPI_Datatype[]){resized, MPI_INT}, &type);
    assert_bounds(type, -3, 9);
    assert_bounds(resized, -3, 9);
}

MPI_TEST(huge_types_take_no_memory)
{
    MPI_Datatype type, larger;
    MPI_Count bytes, many = INT64_C(1) << 40;
    int small;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    assert_int_equal(MPI_Type_vector_c(many, 1, 2, MPI_INT, &type), MPI_SUCCESS);
    MPI_Type_size_c(type, &bytes);
    MPI_Type_size(type, &small);
    assert_true(bytes == 4 * many && small == MPI_UNDEFINED);
    assert_mpi_error(MPI_Type_contiguous_c(many, type, &larger), MPI_ERR_VALUE_TOO_LARGE,
                     "does not fit");
    assert_bounds(type, 0, 8 * many - 4);
}

/* Each level adds a byte before the last one's, at a distance that makes no pattern. */
MPI_TEST(nesting_has_a_limit)
{
    enum { DEEPEST = 500 };
    static char memory[4 * DEEPEST + 1], packed[DEEPEST + 1];
    MPI_Datatype type = MPI_CHAR, outer;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    paint(memory, sizeof memory, 5);
    for (int depth = 1; depth <= DEEPEST; depth++, type = outer) {
        assert_int_equal(MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 2 + depth % 3},
                                                (MPI_Datatype[]){MPI_CHAR, type}, &outer),
                         MPI_SUCCESS);
        if (depth > 1)
            MPI_Type_free(&type);
    }
    assert_mpi_error(MPI_Type_dup(type, &outer), MPI_ERR_TYPE, "nest 500 deep");
    assert_mpi_error(MPI_Type_indexed(0, NULL, NULL, type, &outer), MPI_ERR_TYPE, "nest 500 deep");
    MPI_Type_commit(&type);
    MPI_Pack(memory, 1, type, packed, sizeof packed, &(int){0}, WORLD);
    for (int i = 0, at = 0; i <= DEEPEST; at += 2 + (DEEPEST - i++) % 3)
        assert_int_equal(packed[i], memory[at]);
    MPI_Type_free(&type);
}

MPI_TEST(partial_receives_are_counted)
{
    struct {
        double value;
        int index;
    } pairs[6] = {0};
    MPI_Datatype type;
    MPI_Status status;
    int count;
    MPI_Type_vector(2, 1, 2, MPI_DOUBLE_INT, &type);
    MPI_Type_commit(&type);
    MPI_Sendrecv((char[44]){0}, 44, MPI_PACKED, 0, 0, pairs, 2, type, 0, 0, WORLD, &status);
    MPI_Get_count(&status, type, &count);
    assert_int_equal(count, MPI_UNDEFINED);
    MPI_Get_elements(&status, type, &count);
    assert_int_equal(count, 7);
    MPI_Get_elements(&status, MPI_DOUBLE, &count);
    assert_int_equal(count, MPI_UNDEFINED);
    MPI_Status_set_elements(&status, type, 5);
    MPI_Get_count(&status, MPI_BYTE, &count);
    assert_int_equal(count, 32);
    MPI_Type_free(&type);
}

MPI_TEST(addresses_may_be_absolute)
{
    static int far = 5;
    int near = 6, both[2];
    MPI_Aint addresses[2];
    MPI_Datatype type;
    MPI_Get_address(&far, &addresses[0]);
    MPI_Get_address(&near, &addresses[1]);
    MPI_Type_create_hindexed_block(2, 1, addresses, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Sendrecv(MPI_BOTTOM, 1, type, 0, 0, both, 2, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    assert_true(both[0] == 5 && both[1] == 6);
    MPI_Type_free(&type);
}

MPI_TEST(decoding_gives_the_arguments_back)
{
    MPI_Datatype inner, outer, part;
    MPI_Aint address;
    MPI_Count counts[4], larges[3];
    int integers[2], lengths[3], combiner;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Type_vector_c(2, 3, 4, MPI_INT, &inner);
    MPI_Type_create_hvector(0, 6, -7, inner, &outer);
    MPI_Type_free(&inner);
    MPI_Type_get_envelope(outer, &lengths[0], &lengths[1], &lengths[2], &combiner);
    assert_memory_equal(lengths, ((int[]){2, 1, 1}), sizeof lengths);
    assert_int_equal(combiner, MPI_COMBINER_HVECTOR);
    assert_mpi_error(MPI_Type_get_contents(outer, 1, 1, 1, integers, &address, &inner), MPI_ERR_ARG,
                     "too short");
    MPI_Type_get_contents(outer, 2, 1, 1, integers, &address, &inner);
    assert_true(integers[0] == 0 && integers[1] == 6 && address == -7);
    MPI_Type_free(&outer);

    assert_mpi_error(MPI_Type_get_contents(inner, 2, 1, 1, integers, &address, &part), MPI_ERR_TYPE,
                     "_c form");
    MPI_Type_get_envelope_c(inner, &counts[0], &counts[1], &counts[2], &counts[3], &combiner);
    assert_memory_equal(counts, ((MPI_Count[]){0, 0, 3, 1}), sizeof counts);
    MPI_Type_get_contents_c(inner, 0, 0, 3, 1, NULL, NULL, larges, &part);
    assert_memory_equal(larges, ((MPI_Count[]){2, 3, 4}), sizeof larges);
    assert_mpi_error(MPI_Type_free(&part), MPI_ERR_TYPE, "MPI_INT is predefined");
    MPI_Type_free(&inner);
}

MPI_TEST(fortran_kinds_are_predefined)
{
    MPI_Datatype type, again;
    int bytes, integers[2], lengths[3], combiner;
    double sum = 2;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Type_create_f90_real(7, MPI_UNDEFINED, &type);
    MPI_Type_create_f90_real(7, MPI_UNDEFINED, &again);
    assert_ptr_equal(type, again);
    MPI_Reduce_local(&(double){0.5}, &sum, 1, type, MPI_SUM);
    assert_true(sum == 2.5);
    MPI_Type_get_envelope(type, &lengths[0], &lengths[1], &lengths[2], &combiner);
    assert_memory_equal(lengths, ((int[]){2, 0, 0}), sizeof lengths);
    assert_int_equal(combiner, MPI_COMBINER_F90_REAL);
    MPI_Type_get_contents(type, 2, 0, 0, integers, NULL, NULL);
    assert_true(integers[0] == 7 && integers[1] == MPI_UNDEFINED);
    assert_mpi_error(MPI_Type_free(&type), MPI_ERR_TYPE, "predefined");
    MPI_Type_create_f90_complex(6, 38, &type);
    MPI_Type_size(type, &bytes);
    assert_int_equal(bytes, 16);
    MPI_Type_create_f90_integer(4, &type);
    MPI_Type_size(type, &bytes);
    assert_int_equal(bytes, 2);
    assert_mpi_error(MPI_Type_create_f90_integer(39, &type), MPI_ERR_ARG, "38");
}

MPI_TEST(external32_is_big_endian)
{
    struct record {
        long whole;
        float _Complex point;
        long double wide;
    } from = {-2, 1, 1.5L}, to = {0};
    static const unsigned char expected[28] = {0xff, 0xff,        0xff, 0xfe, 0x3f,
                                               0x80, [12] = 0x3f, 0xff, 0x80};
    unsigned char packed[28];
    MPI_Aint position = 0, length,
             places[] = {0, offsetof(struct record, point), offsetof(struct record, wide)};
    MPI_Datatype type;
    MPI_Type_create_struct(3, (int[]){1, 1, 1}, places,
                           (MPI_Datatype[]){MPI_LONG, MPI_C_COMPLEX, MPI_LONG_DOUBLE}, &type);
    MPI_Type_commit(&type);
    MPI_Pack_external_size("external32", 1, type, &length);
    assert_int_equal(length, sizeof packed);
    MPI_Pack_external("external32", &from, 1, type, packed, length, &position);
    assert_memory_equal(packed, expected, sizeof packed);
    position = 0;
    MPI_Unpack_external("external32", packed, length, &position, &to, 1, type);
    assert_true(to.whole == from.whole && to.point == from.point && to.wide == from.wide);
    MPI_Type_free(&type);
}

MPI_TEST(bad_arguments_are_named)
{
    MPI_Datatype type;
    char packed[7];
    int position = 0, two[] = {2, 2};
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    assert_mpi_error(MPI_Type_vector(2, -1, 1, MPI_INT, &type), MPI_ERR_COUNT, "negative");
    assert_mpi_error(MPI_Type_indexed(-1, two, two, MPI_INT, &type), MPI_ERR_COUNT, "-1");
    assert_mpi_error(MPI_Type_indexed(2, two, NULL, MPI_INT, &type), MPI_ERR_ARG, "NULL");
    assert_mpi_error(MPI_Type_contiguous(1, MPI_DATATYPE_NULL, &type), MPI_ERR_TYPE,
                     "MPI_DATATYPE_NULL");
    assert_mpi_error(MPI_Type_create_subarray(2, two, two, two, MPI_ORDER_C, MPI_INT, &type),
                     MPI_ERR_ARG, "dimension 0");
    assert_mpi_error(MPI_Type_create_darray(2, 0, 1, (int[]){5}, (int[]){MPI_DISTRIBUTE_BLOCK}, two,
                                            two, MPI_ORDER_C, MPI_INT, &type),
                     MPI_ERR_ARG, "do not cover");
    assert_mpi_error(MPI_Pack(two, 2, MPI_INT, packed, sizeof packed, &position, WORLD),
                     MPI_ERR_TRUNCATE, "8 bytes");
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {MPI_SCENARIO(random_types_match_the_model), .ranks = 2},
        {MPI_SCENARIO(random_types_match_the_model), .ranks = 2, .mca = "progress=async"},
        {MPI_SCENARIO(every_length_is_copied_exactly), .ranks = 1},
        {MPI_SCENARIO(fortran_kinds_are_predefined), .ranks = 1},
        {MPI_SCENARIO(many_dimensions_are_packed), .ranks = 1},
        {MPI_SCENARIO(columns_are_transposed), .ranks = 2},
        {MPI_SCENARIO(bounds_follow_the_standard), .ranks = 1},
        {MPI_SCENARIO(huge_types_take_no_memory), .ranks = 1},
        {MPI_SCENARIO(nesting_has_a_limit), .ranks = 1},
        {MPI_SCENARIO(partial_receives_are_counted), .ranks = 1},
        {MPI_SCENARIO(addresses_may_be_absolute), .ranks = 1},
        {MPI_SCENARIO(decoding_gives_the_arguments_back), .ranks = 1},
        {MPI_SCENARIO(external32_is_big_endian), .ranks = 1},
        {MPI_SCENARIO(bad_arguments_are_named), .ranks = 1},
    };
    return scenarios_main(argc, argv, scenarios, COUNT(scenarios), NULL);
}
