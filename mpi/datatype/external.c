#include "mpi/datatype/external.h"

#include "mpi/datatype/construct.h"

#include <endian.h>
#include <float.h>
#include <stdlib.h>
#include <string.h>

/* Of a predefined type. */
static size_t external_size(const struct om_type *type)
{
    if (type->block_count)
        return external_size(type->blocks[0].type) + external_size(type->blocks[1].type);
    if (type->handle == MPI_LONG || type->handle == MPI_UNSIGNED_LONG)
        return 4;
    if (type->handle == MPI_WCHAR)
        return 2;
    return type->handle == MPI_AINT ? 8 : type->size;
}

static int make_bytes(const struct om_type *type, struct om_type **external)
{
    struct om_builder builder = {0};
    int error = om_build_begin(&builder, 1);
    if (error)
        return error;
    om_build_add(&builder, 0, (MPI_Count)external_size(om_type_peek(type->basic)),
                 om_type_peek(MPI_BYTE));
    builder.type->depth = 0; /* it stands for a predefined type */
    return om_build_end(&builder, external);
}

/* Follows the recipe again, so displacements in elements scale and those in bytes do not. */
static int remake(const struct om_recipe *recipe, struct om_type **external)
{
    struct om_type **parts = malloc((recipe->type_count + 1) * sizeof(void *));
    int error = parts ? 0 : om_no_memory();
    for (size_t i = 0; i < recipe->type_count && !error; i++)
        error = om_type_external(recipe->types[i], &parts[i]);
    if (!error)
        error = om_construct_bare(recipe->combiner, recipe->arguments, parts, external);
    free(parts);
    return error;
}

int om_type_external(struct om_type *type, struct om_type **external)
{
    struct om_type *made, *none = NULL;
    if (!type->external) {
        int error =
            om_type_is_predefined(type) ? make_bytes(type, &made) : remake(type->recipe, &made);
        if (error)
            return error;
        if (!atomic_compare_exchange_strong(&type->external, &none, made))
            om_type_release(made);
    }
    *external = type->external;
    return 0;
}

struct conversion {
    unsigned char *packed;
    size_t left;   /* bytes at `packed` */
    size_t native; /* bytes converted */
    bool packing;
};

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

/* Converts `count` numbers that have the same size on both sides. */
static void swap(unsigned char *to, const unsigned char *from, size_t size, size_t count)
{
    if (size == 1) {
        memcpy(to, from, count);
    } else if (size == 4) {
        for (uint32_t word; count; count--, from += 4, to += 4) {
            memcpy(&word, from, 4);
            memcpy(to, &(uint32_t){htobe32(word)}, 4);
        }
    } else if (size == 8) {
        for (uint64_t word; count; count--, from += 8, to += 8) {
            memcpy(&word, from, 8);
            memcpy(to, &(uint64_t){htobe64(word)}, 8);
        }
    } else {
        for (; count; count--, from += size, to += size)
            convert_number((unsigned char *)from, size, false, to, size, true);
    }
}

/* Not inlined, which keeps the frames of a deep type small. */
__attribute__((noinline)) static void convert_basic(struct conversion *conversion,
                                                    const struct om_type *type,
                                                    unsigned char *number, size_t count)
{
    MPI_Datatype basic = type->handle;
    unsigned char *outside = conversion->packed;
    bool packing = conversion->packing;
    bool wide = basic == MPI_LONG_DOUBLE || basic == MPI_C_LONG_DOUBLE_COMPLEX ||
                basic == MPI_CXX_LONG_DOUBLE_COMPLEX;
    size_t each = external_size(type), size = type->size;
    bool cut = count * each > conversion->left;
    if (cut)
        count = conversion->left / each;
    conversion->packed += count * each;
    conversion->left = cut ? 0 : conversion->left - count * each;
    conversion->native += count * size;
    if (size == 2 * type->alignment) { /* only complex types are larger than their alignment */
        count *= 2;
        size /= 2;
        each /= 2;
    }
    if (size == each && !wide) {
        swap(packing ? outside : number, packing ? number : outside, size, count);
        return;
    }
    for (; count; count--, number += size, outside += each)
        if (wide)
            convert_long_double(number, outside, packing);
        else
            convert_number(number, size, basic == MPI_LONG, outside, each, packing);
}

static void convert(struct conversion *conversion, const struct om_type *type, uintptr_t memory,
                    size_t count)
{
    const struct om_type *basic = om_type_peek(type->basic);
    if (basic && basic->block_count == 0 && om_is_run(type, count)) {
        convert_basic(conversion, basic, (unsigned char *)(memory + (uintptr_t)type->true_lb),
                      count * type->elements);
        return;
    }
    for (; count && conversion->left; count--, memory += (uintptr_t)type->extent)
        for (size_t r = 0; r < type->repeats && conversion->left; r++)
            for (const struct om_block *b = type->blocks; b < type->blocks + type->block_count; b++)
                convert(conversion, b->type,
                        memory + r * (size_t)type->stride + (size_t)b->displacement, b->length);
}

size_t om_external_convert(const struct om_type *type, const void *data, void *packed,
                           size_t length, bool packing)
{
    struct conversion conversion = {packed, length, 0, packing};
    if (length) /* no number is shorter than a byte, so this count is enough */
        convert(&conversion, type, (uintptr_t)data, length / type->elements + 1);
    return conversion.native;
}
