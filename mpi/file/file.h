/* Files, on POSIX calls. Every rank has its own descriptor. A view shows the file as the stream of
 * its filetype, repeated from a displacement; inside the front, positions are bytes of that stream.
 */
#ifndef OM_FILE_H
#define OM_FILE_H

#include "mpi/core/object.h"
#include "mpi/datatype/datatype.h"

#include <onward/list.h>
#include <onward/rma.h>
#include <pthread.h>
#include <sys/types.h>

/* Below this length, a run costs more for its system call than for its bytes. */
enum { OM_SHORT_RUN = 16 << 10 };

struct om_view {
    MPI_Offset displacement;
    struct om_type *etype, *filetype; /* held */
    struct om_type *layout;           /* the filetype in the file's representation */
    size_t unit;                      /* the etype's size in that */
    size_t run;                       /* the mean length of its runs; SIZE_MAX without gaps */
    const char *datarep;              /* static */
    bool external;
    bool any_short; /* some rank's runs are short, so collective calls must look at gathering */
};

/* The same on every rank. */
struct om_hints {
    bool gathering;  /* collective_buffering */
    int aggregators; /* cb_nodes */
    size_t window;   /* cb_buffer_size */
};

struct om_file {
    struct om_object object;
    atomic_long references; /* the handle, and each request */
    int fd, amode;
    int rank, size;
    onward_group *group; /* of its own, for all that ranks tell one another */
    MPI_Group ranks;
    char *name;
    char *doomed; /* on rank 0, the absolute name to delete at the close */
    struct om_view view;
    struct om_hints hints;
    atomic_size_t position; /* the individual file pointer */
    onward_window *pointer; /* holds the shared one */
    bool atomic;
    pthread_mutex_t atomic_mutex; /* a lock on the file does not keep threads apart */
    struct om_exchange *exchange; /* see gather.c; there on every rank, or on none */
    MPI_Request split;            /* between a _begin and its _end */

    /* See background.c; under the context's lock. */
    onward_callback *hook;
    struct onward_list alone, together;
    uint64_t steps; /* that the hook has taken */
    int unreported; /* the error of a request that was freed... */
    char *unreported_text;
};

static inline int om_file_get(MPI_File handle, struct om_file **file)
{
    *file = om_object_peek(OM_FILE, handle);
    if (OM_LIKELY(*file))
        return 0;
    om_object_refuse(OM_FILE);
    return MPI_ERR_FILE;
}

#define OM_FILE_RAISE(handle, error) om_raise_on(OM_FILE, (handle), __func__, (error))

/* file.c */

void om_file_release(struct om_file *file);

/* The error for a system call that failed with `code`, as in "cannot `verb` `name`". */
int om_file_fail(int code, const char *verb, const char *name);

int om_file_size(const struct om_file *file, MPI_Offset *size);

/* MPI_ERR_UNSUPPORTED_OPERATION if the file is sequential. */
int om_file_check_seekable(const struct om_file *file);

/* MPI_ERR_ACCESS or MPI_ERR_READ_ONLY unless the file's mode allows this. */
int om_file_check_mode(const struct om_file *file, bool writing);

/* Collective: lets this rank's requests finish, and waits for every rank. If any has an error, all
 * return one, with its words. Otherwise MPI_ERR_NOT_SAME, naming `what`, unless `same` is equal on
 * all ranks. `any` may be NULL; it becomes true if it was on any rank. */
int om_file_agree(struct om_file *file, int error, const char *what, uint64_t same, bool *any);

/* hints.c */

/* `block` is the file system's preferred length of a transfer. MPI_ERR_NO_MEM. */
int om_hints_init(struct om_file *file, size_t block);

/* Gives the file's hints as `info` would change them. MPI_ERR_INFO, MPI_ERR_INFO_VALUE. */
int om_hints_read(const struct om_file *file, MPI_Info info, struct om_hints *hints);
int om_hints_permissions(MPI_Info info, mode_t *mode);

/* A number for om_file_agree() to compare. */
uint64_t om_hints_key(const struct om_hints *hints);

/* Collective. */
void om_hints_apply(struct om_file *file, const struct om_hints *hints);

/* shared.c */

/* Collective. Others may use the pointer after the next om_file_agree(). */
int om_shared_open(struct om_file *file, size_t position);

/* Adds to the pointer, and gives what it was. The second is collective, and adds in rank order. */
int om_shared_advance(struct om_file *file, size_t length, size_t *position);
int om_shared_advance_ordered(struct om_file *file, size_t length, size_t *position);

/* Collective, after an om_file_agree(): sets it to 0. */
int om_shared_rewind(struct om_file *file);

/* view.c */

/* Gives a new file its view of bytes, and takes a view's types away. */
void om_view_init(struct om_view *view);
void om_view_fini(const struct om_view *view);

/* The position that lies `offset` etypes from `base`. MPI_ERR_ARG. */
int om_view_position(const struct om_view *view, size_t base, MPI_Offset offset, size_t *position);

/* The position that a seek asks for. */
int om_view_seek(const struct om_file *file, size_t current, MPI_Offset offset, int whence,
                 size_t *position);

/* Bytes of the file between which this part of the stream lies. MPI_ERR_ARG if they overflow. */
int om_view_bounds(const struct om_view *view, size_t position, size_t length, MPI_Offset *low,
                   MPI_Offset *high);

/* The byte of the file at a position that om_view_bounds() has passed. */
MPI_Offset om_view_place(const struct om_view *view, size_t position);

#endif
