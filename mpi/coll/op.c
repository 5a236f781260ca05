#include "mpi/coll/op.h"

#include <limits.h>
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

/* Predefined operations */

enum family { ARITHMETIC = 1, ORDER = 2, LOGIC = 4, BITS = 8, INTEGER = 15 };

static const struct predefined {
    MPI_Op handle;
    const char *name;
    enum family family;
    enum onward_op op;
} predefined[] = {
    {MPI_SUM, "MPI_SUM", ARITHMETIC, ONWARD_SUM},
    {MPI_MAX, "MPI_MAX", ORDER, ONWARD_MAX},
    {MPI_MIN, "MPI_MIN", ORDER, ONWARD_MIN},
    {MPI_PROD, "MPI_PROD", ARITHMETIC, ONWARD_PRODUCT},
    {MPI_LAND, "MPI_LAND", LOGIC, ONWARD_AND},
    {MPI_LOR, "MPI_LOR", LOGIC, ONWARD_OR},
    {MPI_LXOR, "MPI_LXOR", LOGIC, ONWARD_XOR},
    {MPI_BAND, "MPI_BAND", BITS, ONWARD_BIT_AND},
    {MPI_BOR, "MPI_BOR", BITS, ONWARD_BIT_OR},
    {MPI_BXOR, "MPI_BXOR", BITS, ONWARD_BIT_XOR},
    {MPI_MINLOC, "MPI_MINLOC"},
    {MPI_MAXLOC, "MPI_MAXLOC"},
    {MPI_REPLACE, "MPI_REPLACE"},
    {MPI_NO_OP, "MPI_NO_OP"},
};

#define SIGNED(c) (ONWARD_INT8 + (sizeof(c) > 1) + (sizeof(c) > 2) + (sizeof(c) > 4))
#define UNSIGNED(c) (SIGNED(c) - ONWARD_INT8 + ONWARD_UINT8)

/* The most used come first. The standard leaves out characters, but programs count on them. */
static const struct operand {
    MPI_Datatype handle;
    enum onward_type type;
    unsigned families;
} operands[] = {
    {MPI_DOUBLE, ONWARD_DOUBLE, ARITHMETIC | ORDER},
    {MPI_INT, SIGNED(int), INTEGER},
    {MPI_FLOAT, ONWARD_FLOAT, ARITHMETIC | ORDER},
    {MPI_LONG, SIGNED(long), INTEGER},
    {MPI_LONG_LONG, SIGNED(long long), INTEGER},
    {MPI_UNSIGNED, UNSIGNED(int), INTEGER},
    {MPI_UNSIGNED_LONG, UNSIGNED(long), INTEGER},
    {MPI_UNSIGNED_LONG_LONG, UNSIGNED(long long), INTEGER},
    {MPI_INT64_T, ONWARD_INT64, INTEGER},
    {MPI_UINT64_T, ONWARD_UINT64, INTEGER},
    {MPI_INT32_T, ONWARD_INT32, INTEGER},
    {MPI_UINT32_T, ONWARD_UINT32, INTEGER},
    {MPI_INT16_T, ONWARD_INT16, INTEGER},
    {MPI_UINT16_T, ONWARD_UINT16, INTEGER},
    {MPI_INT8_T, ONWARD_INT8, INTEGER},
    {MPI_UINT8_T, ONWARD_UINT8, INTEGER},
    {MPI_SHORT, SIGNED(short), INTEGER},
    {MPI_UNSIGNED_SHORT, UNSIGNED(short), INTEGER},
    {MPI_CHAR, CHAR_MIN < 0 ? ONWARD_INT8 : ONWARD_UINT8, INTEGER},
    {MPI_SIGNED_CHAR, ONWARD_INT8, INTEGER},
    {MPI_UNSIGNED_CHAR, ONWARD_UINT8, INTEGER},
    {MPI_BYTE, ONWARD_UINT8, BITS},
    {MPI_C_BOOL, UNSIGNED(bool), LOGIC},
    {MPI_CXX_BOOL, UNSIGNED(bool), LOGIC},
    {MPI_AINT, SIGNED(MPI_Aint), INTEGER},
    {MPI_COUNT, SIGNED(MPI_Count), INTEGER},
    {MPI_OFFSET, SIGNED(MPI_Offset), INTEGER},
    {MPI_LONG_DOUBLE, ONWARD_LONG_DOUBLE, ARITHMETIC | ORDER},
    {MPI_C_COMPLEX, ONWARD_FLOAT_COMPLEX, ARITHMETIC},
    {MPI_C_DOUBLE_COMPLEX, ONWARD_DOUBLE_COMPLEX, ARITHMETIC},
    {MPI_C_LONG_DOUBLE_COMPLEX, ONWARD_LONG_DOUBLE_COMPLEX, ARITHMETIC},
    {MPI_CXX_FLOAT_COMPLEX, ONWARD_FLOAT_COMPLEX, ARITHMETIC},
    {MPI_CXX_DOUBLE_COMPLEX, ONWARD_DOUBLE_COMPLEX, ARITHMETIC},
    {MPI_CXX_LONG_DOUBLE_COMPLEX, ONWARD_LONG_DOUBLE_COMPLEX, ARITHMETIC},
    {MPI_INTEGER, SIGNED(int), INTEGER},
    {MPI_INTEGER1, ONWARD_INT8, INTEGER},
    {MPI_INTEGER2, ONWARD_INT16, INTEGER},
    {MPI_INTEGER4, ONWARD_INT32, INTEGER},
    {MPI_INTEGER8, ONWARD_INT64, INTEGER},
    {MPI_LOGICAL, SIGNED(int), LOGIC},
    {MPI_LOGICAL1, ONWARD_INT8, LOGIC},
    {MPI_LOGICAL2, ONWARD_INT16, LOGIC},
    {MPI_LOGICAL4, ONWARD_INT32, LOGIC},
    {MPI_LOGICAL8, ONWARD_INT64, LOGIC},
    {MPI_REAL, ONWARD_FLOAT, ARITHMETIC | ORDER},
    {MPI_REAL4, ONWARD_FLOAT, ARITHMETIC | ORDER},
    {MPI_REAL8, ONWARD_DOUBLE, ARITHMETIC | ORDER},
    {MPI_DOUBLE_PRECISION, ONWARD_DOUBLE, ARITHMETIC | ORDER},
    {MPI_COMPLEX, ONWARD_FLOAT_COMPLEX, ARITHMETIC},
    {MPI_COMPLEX8, ONWARD_FLOAT_COMPLEX, ARITHMETIC},
    {MPI_COMPLEX16, ONWARD_DOUBLE_COMPLEX, ARITHMETIC},
    {MPI_DOUBLE_COMPLEX, ONWARD_DOUBLE_COMPLEX, ARITHMETIC},
    {MPI_CHARACTER, ONWARD_UINT8, INTEGER},
    {MPI_WCHAR, WCHAR_MIN < 0 ? SIGNED(wchar_t) : UNSIGNED(wchar_t), INTEGER},
};

static const struct predefined *find_predefined(MPI_Op handle)
{
    for (size_t i = 0; i < COUNT(predefined); i++)
        if (predefined[i].handle == handle)
            return &predefined[i];
    return NULL;
}

static const struct onward_reduction *find_reduction(const struct predefined *op,
                                                     MPI_Datatype basic)
{
    for (size_t i = 0; i < COUNT(operands); i++)
        if (operands[i].handle == basic && operands[i].families & op->family)
            return onward_reduction_of(operands[i].type, op->op);
    if (op->handle == MPI_MINLOC || op->handle == MPI_MAXLOC)
        return om_pair_reduction(op->handle, basic);
    return op->family ? om_sized_reduction(op->op, basic) : NULL;
}

/* The program's operations */

enum { OP_MAGIC = 0x4f706572, BATCH = 8192 };

struct op {
    int magic;
    bool commutative;
    MPI_User_function *function;
    MPI_User_function_c *large_function;
    om_op_caller *caller; /* NULL for the standard ABI */
};

/* One use of an operation. Its function wants elements laid out as their type says, and overwrites
 * its right operand; where the data is not like that, it gets copies of `batch` elements. */
struct use {
    struct onward_reduction reduction;
    struct op op;
    struct om_type *type;
    size_t batch;
    char *left, *right;
    max_align_t room[];
};

static void call(const struct use *use, const void *left, void *right, size_t count)
{
    MPI_Datatype handle = use->type->handle;
    if (use->op.caller)
        use->op.caller(use->op.function ? (om_callback *)use->op.function
                                        : (om_callback *)use->op.large_function,
                       (void *)left, right, (MPI_Count)count, handle);
    else if (use->op.function)
        use->op.function((void *)left, right, &(int){(int)count}, &handle);
    else
        use->op.large_function((void *)left, right, &(MPI_Count){(MPI_Count)count}, &handle);
}

static void combine(const void *left, const void *right, void *out, size_t count, void *state)
{
    const struct use *use = state;
    const struct om_type *type = use->type;
    bool direct = type->plain && out != left;
    size_t batch = direct && out == right ? INT_MAX : use->batch;
    for (size_t done = 0; done < count; done += batch) {
        size_t part = count - done < batch ? count - done : batch;
        size_t at = done * type->size, length = part * type->size;
        const char *a = (const char *)left + at, *b = (const char *)right + at;
        char *to = (char *)out + at;
        if (direct) {
            if (to != b)
                memcpy(to, b, length);
            call(use, a, to, part);
            continue;
        }
        if (!type->plain)
            om_type_unpack(type, use->left, 0, a, length);
        om_type_unpack(type, use->right, 0, b, length);
        call(use, type->plain ? a : use->left, use->right, part);
        om_type_pack(type, use->right, 0, to, length);
    }
}

static void end_use(void *state)
{
    struct use *use = state;
    om_type_release(use->type);
    free(use);
}

static int begin_use(const struct op *op, struct om_type *type, MPI_Count count,
                     const struct onward_reduction **reduction)
{
    /* A function may touch an element's padding too, as it does when it assigns a struct. */
    MPI_Aint low = type->true_lb, high = type->true_lb + type->true_extent, batch = 1;
    if (type->extent > 0) {
        low = type->lb < low ? type->lb : low;
        high = type->lb + type->extent > high ? type->lb + type->extent : high;
        batch = BATCH / type->extent < count ? BATCH / type->extent : (MPI_Aint)count;
        batch = batch > 0 ? batch : 1;
    }
    low &= -(MPI_Aint)alignof(max_align_t);
    size_t span = (size_t)(high - low + (batch - 1) * type->extent);
    span += -span % alignof(max_align_t);

    struct use *use = malloc(sizeof *use + 2 * span);
    if (!use)
        return om_no_memory();
    use->reduction = (struct onward_reduction){combine, type->size, op->commutative, .state = use,
                                               .release = end_use};
    use->op = *op;
    use->type = type;
    use->batch = (size_t)batch;
    use->left = (char *)((uintptr_t)use->room - (uintptr_t)low);
    use->right = (char *)((uintptr_t)use->left + span);
    om_type_hold(type);
    *reduction = &use->reduction;
    return 0;
}

static struct op *peek(MPI_Op handle)
{
    struct op *op = (struct op *)handle;
    return om_is_object(handle) && op->magic == OP_MAGIC ? op : NULL;
}

static int no_such_op(MPI_Op handle)
{
    return OM_FAIL(MPI_ERR_OP, "the operation is %s",
                   handle == MPI_OP_NULL ? "MPI_OP_NULL" : "freed, or was never made");
}

int om_reduction_make(MPI_Op op, struct om_type *type, MPI_Count count,
                      const struct onward_reduction **reduction)
{
    const struct op *own = peek(op);
    const struct predefined *known = own ? NULL : find_predefined(op);
    if (!own && !known)
        return no_such_op(op);
    if (type->size == 0) /* with no data, any will do */
        *reduction = onward_reduction_of(ONWARD_UINT8, ONWARD_SUM);
    else if (own)
        return begin_use(own, type, count, reduction);
    else if (!(*reduction = find_reduction(known, type->basic)))
        return OM_FAIL(MPI_ERR_OP,
                       "%s does not reduce %s; MPI_Op_create can make an operation for it",
                       known->name,
                       type->basic == MPI_DATATYPE_NULL ? "a mixture of types"
                                                        : om_type_peek(type->basic)->name);
    return 0;
}

static int create(struct op made, MPI_Op *op)
{
    int error = OM_CHECK_POINTER(op);
    if (error)
        return error;
    if (!made.function && !made.large_function)
        return OM_FAIL(MPI_ERR_ARG, "the operation's function is NULL");
    struct op *kept = malloc(sizeof *kept);
    if (!kept)
        return om_no_memory();
    *kept = made;
    *op = (MPI_Op)kept;
    return 0;
}

void om_op_set_caller(MPI_Op op, om_op_caller *caller)
{
    ((struct op *)op)->caller = caller;
}

int PMPI_Op_create(MPI_User_function *user_fn, int commute, MPI_Op *op)
{
    return om_raise(MPI_COMM_NULL, __func__, create((struct op){OP_MAGIC, commute, user_fn}, op));
}

int PMPI_Op_create_c(MPI_User_function_c *user_fn, int commute, MPI_Op *op)
{
    return om_raise(MPI_COMM_NULL, __func__,
                    create((struct op){OP_MAGIC, commute, NULL, user_fn}, op));
}

int PMPI_Op_free(MPI_Op *op)
{
    int error = OM_CHECK_POINTER(op);
    if (!error && !peek(*op))
        error = find_predefined(*op) ? OM_FAIL(MPI_ERR_OP, "a predefined operation cannot be freed")
                                     : no_such_op(*op);
    if (!error) {
        *(volatile int *)*op = 0; /* the magic; the compiler would drop a plain store */
        free(*op);
        *op = MPI_OP_NULL;
    }
    return om_raise(MPI_COMM_NULL, __func__, error);
}

int PMPI_Op_commutative(MPI_Op op, int *commute)
{
    int error = peek(op) || find_predefined(op) ? OM_CHECK_POINTER(commute) : no_such_op(op);
    if (!error)
        *commute = peek(op) ? peek(op)->commutative : op != MPI_REPLACE && op != MPI_NO_OP;
    return om_raise(MPI_COMM_NULL, __func__, error);
}
