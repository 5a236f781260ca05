/* Checks the data that a call names, and describes it to the framework. */
#include "mpi/datatype/datatype.h"

static void pack(const struct onward_buffer *from, size_t offset, void *piece, size_t length)
{
    om_type_pack(from->state, from->data, offset, piece, length);
}

static void unpack(const struct onward_buffer *to, size_t offset, const void *piece, size_t length)
{
    om_type_unpack(to->state, to->data, offset, piece, length);
}

static void release(const struct onward_buffer *buffer)
{
    om_type_release(buffer->state);
}

struct onward_buffer om_buffer_of(const void *data, MPI_Count count, struct om_type *type)
{
    static const struct onward_layout layout = {.pack = pack, .unpack = unpack, .release = release};
    size_t length = (size_t)count * type->size;
    if (length == 0 || om_is_run(type, (size_t)count))
        return (struct onward_buffer){(void *)((uintptr_t)data + (uintptr_t)type->true_lb), length};
    om_type_hold(type);
    return (struct onward_buffer){(void *)data, length, &layout, type};
}

int om_check_data(const void *data, MPI_Count count, MPI_Datatype handle, struct om_type **type)
{
    ptrdiff_t length;
    if (count < 0)
        return OM_FAIL(MPI_ERR_COUNT, "the count is negative: %jd", (intmax_t)count);
    /* Other MPIs let no data go without a type, and programs count on it. */
    int error = om_type_get(count == 0 && handle == MPI_DATATYPE_NULL ? MPI_BYTE : handle, type);
    if (error)
        return error;
    if (!(*type)->committed)
        return OM_FAIL(MPI_ERR_TYPE, "the datatype is not committed; call MPI_Type_commit first");
    if (__builtin_mul_overflow(count, (*type)->size, &length))
        return OM_FAIL(MPI_ERR_COUNT, "%jd elements of %zu bytes are more than memory can hold",
                       (intmax_t)count, (*type)->size);
    if (length && data == MPI_IN_PLACE)
        return OM_FAIL(MPI_ERR_BUFFER, "MPI_IN_PLACE is not allowed for this buffer");
    if (length && !data && (*type)->true_lb == 0)
        return OM_FAIL(MPI_ERR_BUFFER, "the buffer is NULL, but the count is %jd", (intmax_t)count);
    return 0;
}

int om_buffer_make(const void *data, MPI_Count count, MPI_Datatype handle,
                   struct onward_buffer *buffer)
{
    struct om_type *type;
    int error = om_check_data(data, count, handle, &type);
    if (!error)
        *buffer = om_buffer_of(data, count, type);
    return error;
}
