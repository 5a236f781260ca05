/* Reading and writing statuses. */
#include "mpi/datatype/datatype.h"
#include "mpi/message/request.h"

/* Follows the stream to a place that is given in bytes or, with `by_elements`, in basic elements,
 * and returns it in the other unit. MPI_UNDEFINED if it is inside a basic element. */
static MPI_Count convert(const struct om_type *type, size_t place, bool by_elements)
{
    if (type->size == 0)
        return place ? MPI_UNDEFINED : 0;
    size_t repeats = type->block_count ? type->repeats : 1;
    size_t from = (by_elements ? type->elements : type->size) / repeats;
    size_t to = (by_elements ? type->size : type->elements) / repeats;
    size_t passed = place / from * to;
    place %= from;
    for (size_t i = 0; place && i < type->block_count; i++) {
        const struct om_block *block = &type->blocks[i];
        from = block->length * (by_elements ? block->type->elements : block->type->size);
        if (place < from) {
            MPI_Count rest = convert(block->type, place, by_elements);
            return rest < 0 ? rest : (MPI_Count)passed + rest;
        }
        place -= from;
        passed += block->length * (by_elements ? block->type->size : block->type->elements);
    }
    return place ? MPI_UNDEFINED : (MPI_Count)passed;
}

static int get_count(const MPI_Status *status, MPI_Datatype datatype, struct om_output count)
{
    struct om_type *type;
    int error = OM_CHECK_POINTER(status);
    if (error || (error = om_type_get(datatype, &type)))
        return error;
    size_t length = om_status_length(status);
    if (type->size == 0)
        return om_output(count, length ? MPI_UNDEFINED : 0);
    return om_output(count, length % type->size ? MPI_UNDEFINED : (MPI_Count)(length / type->size));
}

static int get_elements(const MPI_Status *status, MPI_Datatype datatype, struct om_output count)
{
    struct om_type *type;
    int error = OM_CHECK_POINTER(status);
    if (error || (error = om_type_get(datatype, &type)))
        return error;
    return om_output(count, convert(type, om_status_length(status), false));
}

static int set_elements(MPI_Status *status, MPI_Datatype datatype, MPI_Count count)
{
    struct om_type *type;
    int error = OM_CHECK_POINTER(status);
    if (error || (error = om_type_get(datatype, &type)))
        return error;
    MPI_Count length = count < 0 ? count : convert(type, (size_t)count, true);
    if (length < 0)
        return OM_FAIL(MPI_ERR_COUNT, "the datatype cannot hold %jd elements", (intmax_t)count);
    om_status_set_length(status, (size_t)length);
    return 0;
}

static int copy_field(const char *call, int *to, const int *from)
{
    if (!to || !from)
        return om_raise(MPI_COMM_NULL, call, OM_FAIL(MPI_ERR_ARG, "an argument is NULL"));
    *to = *from;
    return MPI_SUCCESS;
}

#define FIELD(status, name) ((status) ? &(status)->name : NULL)

int PMPI_Get_count(const MPI_Status *status, MPI_Datatype datatype, int *count)
{
    return om_raise(MPI_COMM_NULL, __func__, get_count(status, datatype, OM_OUTPUT(count)));
}

int PMPI_Get_count_c(const MPI_Status *status, MPI_Datatype datatype, MPI_Count *count)
{
    return om_raise(MPI_COMM_NULL, __func__, get_count(status, datatype, OM_OUTPUT(count)));
}

int PMPI_Get_elements(const MPI_Status *status, MPI_Datatype datatype, int *count)
{
    return om_raise(MPI_COMM_NULL, __func__, get_elements(status, datatype, OM_OUTPUT(count)));
}

int PMPI_Get_elements_c(const MPI_Status *status, MPI_Datatype datatype, MPI_Count *count)
{
    return om_raise(MPI_COMM_NULL, __func__, get_elements(status, datatype, OM_OUTPUT(count)));
}

int PMPI_Get_elements_x(const MPI_Status *status, MPI_Datatype datatype, MPI_Count *count)
{
    return om_raise(MPI_COMM_NULL, __func__, get_elements(status, datatype, OM_OUTPUT(count)));
}

int PMPI_Status_set_elements(MPI_Status *status, MPI_Datatype datatype, int count)
{
    return om_raise(MPI_COMM_NULL, __func__, set_elements(status, datatype, count));
}

int PMPI_Status_set_elements_c(MPI_Status *status, MPI_Datatype datatype, MPI_Count count)
{
    return om_raise(MPI_COMM_NULL, __func__, set_elements(status, datatype, count));
}

int PMPI_Status_set_elements_x(MPI_Status *status, MPI_Datatype datatype, MPI_Count count)
{
    return om_raise(MPI_COMM_NULL, __func__, set_elements(status, datatype, count));
}

int PMPI_Test_cancelled(const MPI_Status *status, int *flag)
{
    return copy_field(__func__, flag, FIELD(status, MPI_internal[OM_STATUS_CANCELLED]));
}

int PMPI_Status_set_cancelled(MPI_Status *status, int flag)
{
    return copy_field(__func__, FIELD(status, MPI_internal[OM_STATUS_CANCELLED]),
                      &(int){flag != 0});
}

int PMPI_Status_get_source(const MPI_Status *status, int *source)
{
    return copy_field(__func__, source, FIELD(status, MPI_SOURCE));
}

int PMPI_Status_set_source(MPI_Status *status, int source)
{
    return copy_field(__func__, FIELD(status, MPI_SOURCE), &source);
}

int PMPI_Status_get_tag(const MPI_Status *status, int *tag)
{
    return copy_field(__func__, tag, FIELD(status, MPI_TAG));
}

int PMPI_Status_set_tag(MPI_Status *status, int tag)
{
    return copy_field(__func__, FIELD(status, MPI_TAG), &tag);
}

int PMPI_Status_get_error(const MPI_Status *status, int *error)
{
    return copy_field(__func__, error, FIELD(status, MPI_ERROR));
}

int PMPI_Status_set_error(MPI_Status *status, int error)
{
    return copy_field(__func__, FIELD(status, MPI_ERROR), &error);
}
