/* Windows, files and sessions, as mpi/core sees them. */
#include "mpi/core/object.h"

#include "mpi/core/attribute.h"

const char *om_kind_name(enum om_kind kind)
{
    static const char *const names[] = {[OM_COMM] = "communicator",
                                        [OM_TYPE] = "datatype",
                                        [OM_WIN] = "window",
                                        [OM_FILE] = "file",
                                        [OM_SESSION] = "session"};
    return names[kind];
}

void om_object_init(struct om_object *object, enum om_kind kind)
{
    *object = (struct om_object){OM_OBJECT_MAGIC + (int)kind, MPI_ERRORS_ARE_FATAL};
    if (kind == OM_FILE)
        PMPI_File_get_errhandler(MPI_FILE_NULL, &object->errhandler);
}

void om_object_fini(struct om_object *object)
{
    *(volatile int *)&object->magic = 0; /* or the compiler drops a store before free() */
    om_attributes_discard(&object->attributes);
    om_errhandler_release(object->errhandler);
}

int om_object_refuse(enum om_kind kind)
{
    int error = kind == OM_WIN ? MPI_ERR_WIN : kind == OM_FILE ? MPI_ERR_FILE : MPI_ERR_SESSION;
    return OM_FAIL(error, "the %s is null, freed, or was never made", om_kind_name(kind));
}
