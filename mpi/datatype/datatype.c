/* A datatype's life, and what a program may ask about it. */
#include "mpi/datatype/datatype.h"

#include "mpi/core/attribute.h"

#include <stdlib.h>

int ow_type_get(MPI_Datatype handle, struct ow_type **type)
{
    *type = ow_type_peek(handle);
    if (*type)
        return 0;
    return OW_FAIL(MPI_ERR_TYPE, "the datatype is %s",
                   handle == MPI_DATATYPE_NULL ? "MPI_DATATYPE_NULL" : "freed, or was never made");
}

void ow_type_hold(struct ow_type *type)
{
    if (ow_is_object(type->handle))
        type->references++;
}

void ow_type_release(struct ow_type *type)
{
    if (!ow_is_object(type->handle) || --type->references > 0)
        return;
    for (size_t i = 0; i < type->block_count; i++)
        ow_type_release(type->blocks[i].type);
    for (size_t i = 0; type->recipe && i < type->recipe->type_count; i++)
        ow_type_release(type->recipe->types[i]);
    *(volatile int *)&type->magic = 0; /* or the compiler drops a store before free() */
    free(type->recipe);
    free(type);
}
