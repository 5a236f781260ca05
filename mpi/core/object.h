/* What windows, files and sessions share. Each begins with a struct om_object, and its handle is
 * its address. With that, mpi/core has all their calls for error handlers, attributes and keys. */
#ifndef OM_OBJECT_H
#define OM_OBJECT_H

#include "mpi/core/error.h"

struct om_object {
    int magic;
    MPI_Errhandler errhandler;       /* under om_lock() */
    struct om_attribute *attributes; /* see attribute.h */
    /* For a window: what MPI_Win_get_attr gives in C for MPI_WIN_BASE to MPI_WIN_MODEL. */
    void *(*predefined)(struct om_object *object, int key);
};

enum { OM_OBJECT_MAGIC = 0x4f626a00 }; /* plus the kind */

/* Makes the handle valid, with no attributes. A window's error handler starts as
 * MPI_ERRORS_ARE_FATAL, as does a session's, and a file's as that of MPI_FILE_NULL. */
void om_object_init(struct om_object *object, enum om_kind kind);

/* Makes the handle invalid. It runs no callback: call om_attributes_clear() first. */
void om_object_fini(struct om_object *object);

/* The object, or NULL if the handle is not one of this kind. */
static inline void *om_object_peek(enum om_kind kind, void *handle)
{
    const struct om_object *object = handle;
    return om_is_object(handle) && object->magic == OM_OBJECT_MAGIC + (int)kind ? handle : NULL;
}

/* MPI_ERR_WIN, MPI_ERR_FILE or MPI_ERR_SESSION, for a handle that om_object_peek() refused. */
int om_object_refuse(enum om_kind kind) __attribute__((cold));

/* MPI_ERR_ERRHANDLER unless the handler suits the kind. Takes its own reference. */
int om_object_set_errhandler(enum om_kind kind, void *handle, MPI_Errhandler handler);

#endif
