/* MPI_Pack and its relatives. Packed data is the stream itself; external32 is converted. */
#include "mpi/comm/comm.h"
#include "mpi/datatype/datatype.h"

#include <float.h>
#include <string.h>

/* In external32 a number is big-endian, and these have the same size on every machine. */
static size_t external_size(const struct om_type *type)
{
    if (type->handle == MPI_LONG || type->handle == MPI_UNSIGNED_LONG)
        return 4;
    if (type->handle == MPI_WCHAR)
        return 2;
    if (type->handle == MPI_AINT)
        return 8;
    if (type->block_count == 0)
        return type->size;
    size_t size = 0;
    for (size_t i = 0; i < type->block_count; i++)
        size += type->blocks[i].length * external_size(type->blocks[i].type);
    return size * type->repeats;
}

/* Converts one number. An integer that is narrower outside loses or regains its high bytes. */
static void convert_number(unsigned char *number, size_t size, bool is_signed,
                           unsigned char *outside, size_t outside_size, bool packing)
{
    for (size_t i = 0; i < size; i++) { /* from the lowest byte */
        unsigned char *byte = &number[__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? i : size - 1 - i];
        if (packing && i < outside_size)
            outside[outside_size - 1 - i] = *byte;
        else if (!packing)
            *byte = i < outside_size                  ? outside[outside_size - 1 - i]
                    : is_signed && outside[0] >= 0x80 ? 0xff
                                                      : 0;
    }
}

/* external32 has quadruple precision where x86 has 80 bits. */
static void convert_long_double(unsigned char *number, unsigned char *outside, bool packing)
{
#if LDBL_MANT_DIG == 64
    __float128 quad = 0;
#else
    long double quad = 0;
#endif
    long double value;
    if (packing) {
        memcpy(&value, number, sizeof value);
        quad = value;
    }
    convert_number((unsigned char *)&quad, sizeof quad, false, outside, sizeof quad, packing);
    if (!packing) {
        value = (long double)quad;
        memcpy(number, &value, sizeof value);
    }
}

/* Converts `count` elements, and returns the place behind them in the packed data. */
static unsigned char *convert(const struct om_type *type, uintptr_t memory, size_t count,
                              unsigned char *outside, bool packing)
{
    MPI_Datatype basic = type->handle;
    /* Of the basic types, only the complex ones are larger than their alignment. */
    size_t parts = type->size == 2 * type->alignment ? 2 : 1, size = type->size / parts;
    size_t outside_size = type->block_count ? 0 : external_size(type) / parts;
    for (; count && type->size; count--, memory += (uintptr_t)type->extent) {
        for (size_t r = 0; r < type->repeats; r++)
            for (const struct om_block *b = type->blocks; b < type->blocks + type->block_count; b++)
                outside =
                    convert(b->type, memory + r * (size_t)type->stride + (size_t)b->displacement,
                            b->length, outside, packing);
        for (size_t i = 0; outside_size && i < parts; i++, outside += outside_size) {
            unsigned char *number = (unsigned char *)(memory + i * size);
            if (basic == MPI_LONG_DOUBLE || basic == MPI_C_LONG_DOUBLE_COMPLEX ||
                basic == MPI_CXX_LONG_DOUBLE_COMPLEX)
                convert_long_double(number, outside, packing);
            else
                convert_number(number, size, basic == MPI_LONG, outside, outside_size, packing);
        }
    }
    return outside;
}

/* How the data is packed: for a communicator, or with a named representation. */
struct format {
    bool external;
    MPI_Comm comm;
    const char *datarep;
};
#define NATIVE(comm) ((struct format){false, (comm)})
#define EXTERNAL(datarep) ((struct format){true, MPI_COMM_NULL, (datarep)})

static int packed_length(struct format format, MPI_Count count, MPI_Datatype datatype,
                         MPI_Count *length)
{
    struct om_comm *comm;
    struct om_type *type;
    int error = format.external ? 0 : om_comm_get(format.comm, &comm);
    if (error || (error = om_type_get(datatype, &type)))
        return error;
    if (format.external && (!format.datarep || strcmp(format.datarep, "external32") != 0))
        return OM_FAIL(MPI_ERR_UNSUPPORTED_DATAREP, "the representation must be \"external32\"");
    if (count < 0 ||
        __builtin_mul_overflow(count, format.external ? external_size(type) : type->size, length))
        return OM_FAIL(MPI_ERR_COUNT, "the count is negative or too large: %jd", (intmax_t)count);
    return 0;
}

static int pack_size(const char *call, struct format format, MPI_Count count, MPI_Datatype datatype,
                     struct om_output size)
{
    MPI_Count length;
    int error = packed_length(format, count, datatype, &length);
    return om_raise(format.comm, call, error ? error : om_output(size, length));
}

static int move(bool packing, struct format format, const void *data, MPI_Count count,
                MPI_Datatype datatype, const void *packed, MPI_Count size,
                struct om_output position)
{
    struct om_type *type;
    MPI_Count length;
    int error = om_check_data(data, count, datatype, &type);
    if (error || (error = packed_length(format, count, datatype, &length)))
        return error;
    if (!position.place || (length && !packed))
        return OM_FAIL(MPI_ERR_ARG, "the position or the packed buffer is NULL");
    MPI_Count start =
        position.size == sizeof(int) ? *(int *)position.place : *(MPI_Count *)position.place;
    if (start < 0 || size < 0 || length > size - start)
        return OM_FAIL(start < 0 || size < 0 ? MPI_ERR_ARG : MPI_ERR_TRUNCATE,
                       "%jd bytes at position %jd do not fit in a packed buffer of %jd",
                       (intmax_t)length, (intmax_t)start, (intmax_t)size);
    void *piece = (void *)((uintptr_t)packed + (size_t)start);
    if (format.external)
        convert(type, (uintptr_t)data, (size_t)count, piece, packing);
    else if (packing)
        om_type_pack(type, data, 0, piece, (size_t)length);
    else
        om_type_unpack(type, (void *)data, 0, piece, (size_t)length);
    return om_output(position, start + length);
}

int PMPI_Pack_size(int incount, MPI_Datatype datatype, MPI_Comm comm, int *size)
{
    return pack_size(__func__, NATIVE(comm), incount, datatype, OM_OUTPUT(size));
}

int PMPI_Pack_size_c(MPI_Count incount, MPI_Datatype datatype, MPI_Comm comm, MPI_Count *size)
{
    return pack_size(__func__, NATIVE(comm), incount, datatype, OM_OUTPUT(size));
}

int PMPI_Pack(const void *inbuf, int incount, MPI_Datatype datatype, void *outbuf, int outsize,
              int *position, MPI_Comm comm)
{
    return om_raise(
        comm, __func__,
        move(true, NATIVE(comm), inbuf, incount, datatype, outbuf, outsize, OM_OUTPUT(position)));
}

int PMPI_Pack_c(const void *inbuf, MPI_Count incount, MPI_Datatype datatype, void *outbuf,
                MPI_Count outsize, MPI_Count *position, MPI_Comm comm)
{
    return om_raise(
        comm, __func__,
        move(true, NATIVE(comm), inbuf, incount, datatype, outbuf, outsize, OM_OUTPUT(position)));
}

int PMPI_Unpack(const void *inbuf, int insize, int *position, void *outbuf, int outcount,
                MPI_Datatype datatype, MPI_Comm comm)
{
    return om_raise(
        comm, __func__,
        move(false, NATIVE(comm), outbuf, outcount, datatype, inbuf, insize, OM_OUTPUT(position)));
}

int PMPI_Unpack_c(const void *inbuf, MPI_Count insize, MPI_Count *position, void *outbuf,
                  MPI_Count outcount, MPI_Datatype datatype, MPI_Comm comm)
{
    return om_raise(
        comm, __func__,
        move(false, NATIVE(comm), outbuf, outcount, datatype, inbuf, insize, OM_OUTPUT(position)));
}

int PMPI_Pack_external_size(const char *datarep, int incount, MPI_Datatype datatype, MPI_Aint *size)
{
    return pack_size(__func__, EXTERNAL(datarep), incount, datatype, OM_OUTPUT(size));
}

int PMPI_Pack_external_size_c(const char *datarep, MPI_Count incount, MPI_Datatype datatype,
                              MPI_Count *size)
{
    return pack_size(__func__, EXTERNAL(datarep), incount, datatype, OM_OUTPUT(size));
}

int PMPI_Pack_external(const char *datarep, const void *inbuf, int incount, MPI_Datatype datatype,
                       void *outbuf, MPI_Aint outsize, MPI_Aint *position)
{
    return om_raise(MPI_COMM_NULL, __func__,
                    move(true, EXTERNAL(datarep), inbuf, incount, datatype, outbuf, outsize,
                         OM_OUTPUT(position)));
}

int PMPI_Pack_external_c(const char *datarep, const void *inbuf, MPI_Count incount,
                         MPI_Datatype datatype, void *outbuf, MPI_Count outsize,
                         MPI_Count *position)
{
    return om_raise(MPI_COMM_NULL, __func__,
                    move(true, EXTERNAL(datarep), inbuf, incount, datatype, outbuf, outsize,
                         OM_OUTPUT(position)));
}

int PMPI_Unpack_external(const char datarep[], const void *inbuf, MPI_Aint insize,
                         MPI_Aint *position, void *outbuf, int outcount, MPI_Datatype datatype)
{
    return om_raise(MPI_COMM_NULL, __func__,
                    move(false, EXTERNAL(datarep), outbuf, outcount, datatype, inbuf, insize,
                         OM_OUTPUT(position)));
}

int PMPI_Unpack_external_c(const char datarep[], const void *inbuf, MPI_Count insize,
                           MPI_Count *position, void *outbuf, MPI_Count outcount,
                           MPI_Datatype datatype)
{
    return om_raise(MPI_COMM_NULL, __func__,
                    move(false, EXTERNAL(datarep), outbuf, outcount, datatype, inbuf, insize,
                         OM_OUTPUT(position)));
}
