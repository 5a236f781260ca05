/* Opening and closing, and the calls on a file as a whole. */
#include "mpi/file/file.h"

#include "mpi/comm/comm.h"
#include "mpi/core/info.h"
#include "mpi/file/access.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int class_of(int code)
{
    switch (code) {
    case ENOENT:
        return MPI_ERR_NO_SUCH_FILE;
    case EEXIST:
        return MPI_ERR_FILE_EXISTS;
    case EACCES:
    case EPERM:
        return MPI_ERR_ACCESS;
    case EROFS:
        return MPI_ERR_READ_ONLY;
    case ENOSPC:
    case EFBIG:
        return MPI_ERR_NO_SPACE;
    case EDQUOT:
        return MPI_ERR_QUOTA;
    case EBUSY:
    case ETXTBSY:
        return MPI_ERR_FILE_IN_USE;
    case ENAMETOOLONG:
    case ENOTDIR:
    case EISDIR:
    case ELOOP:
        return MPI_ERR_BAD_FILE;
    case ENOMEM:
        return MPI_ERR_NO_MEM;
    default:
        return MPI_ERR_IO;
    }
}

int om_file_fail(int code, const char *verb, const char *name)
{
    errno = code;
    onward_fail_errno("cannot %s \"%.200s\"", verb, name);
    return class_of(code);
}

int om_file_size(const struct om_file *file, MPI_Offset *size)
{
    *size = lseek(file->fd, 0, SEEK_END);
    return *size < 0 ? om_file_fail(errno, "find the size of", file->name) : 0;
}

int om_file_check_seekable(const struct om_file *file)
{
    if (file->amode & MPI_MODE_SEQUENTIAL)
        return OM_FAIL(MPI_ERR_UNSUPPORTED_OPERATION,
                       "with MPI_MODE_SEQUENTIAL, use the _shared and _ordered reads and writes");
    return 0;
}

int om_file_check_mode(const struct om_file *file, bool writing)
{
    if (file->amode & (writing ? MPI_MODE_RDONLY : MPI_MODE_WRONLY))
        return OM_FAIL(writing ? MPI_ERR_READ_ONLY : MPI_ERR_ACCESS,
                       "\"%.200s\" was opened with MPI_MODE_%s", file->name,
                       writing ? "RDONLY" : "WRONLY");
    return 0;
}

int om_file_agree(struct om_file *file, int error, const char *what, uint64_t same, bool *any)
{
    char text[MPI_MAX_ERROR_STRING] = "";
    if (error)
        om_copy_text(text, sizeof text, onward_last_error());
    uint64_t failure = error ? (uint64_t)om_error_code(error) << 32 | (unsigned)file->rank : 0;
    uint64_t most[] = {failure, same, ~same, any && *any};
    int lost = om_background_finish(file);
    if (lost || (lost = onward_allreduce(file->group, most, most, 4, ONWARD_UINT64, ONWARD_MAX)))
        return lost;
    if (most[0]) {
        int culprit = (int)(uint32_t)most[0];
        char theirs[sizeof text];
        memcpy(theirs, text, sizeof text);
        if ((lost = onward_broadcast(file->group, theirs, sizeof theirs, culprit)))
            return lost;
        return error ? onward_fail(error, "%s", text)
                     : onward_fail((int)(most[0] >> 32), "on rank %d: %s", culprit, theirs);
    }
    if (most[1] != ~most[2])
        return OM_FAIL(MPI_ERR_NOT_SAME, "the ranks must give the same %s", what);
    if (any)
        *any = most[3];
    return 0;
}

/* Programs name a kind of file system in front of a path. All are POSIX here. */
static const char *path_of(const char *name)
{
    static const char *const prefixes[] = {"ufs:", "nfs:", "xfs:", "lustre:", "gpfs:", "panfs:"};
    for (size_t i = 0; i < sizeof prefixes / sizeof *prefixes; i++)
        if (strncasecmp(name, prefixes[i], strlen(prefixes[i])) == 0)
            return name + strlen(prefixes[i]);
    return name;
}

static int check_amode(int amode)
{
    int direction = amode & (MPI_MODE_RDONLY | MPI_MODE_WRONLY | MPI_MODE_RDWR);
    int options = MPI_MODE_APPEND | MPI_MODE_CREATE | MPI_MODE_DELETE_ON_CLOSE | MPI_MODE_EXCL |
                  MPI_MODE_SEQUENTIAL | MPI_MODE_UNIQUE_OPEN;
    if (__builtin_popcount((unsigned)direction) != 1 || amode & ~(direction | options))
        return OM_FAIL(MPI_ERR_AMODE, "the mode needs one of MPI_MODE_RDONLY, _WRONLY and _RDWR, "
                                      "and no flag that is not for files");
    if (amode & MPI_MODE_RDONLY && amode & (MPI_MODE_CREATE | MPI_MODE_EXCL))
        return OM_FAIL(MPI_ERR_AMODE, "MPI_MODE_RDONLY excludes MPI_MODE_CREATE and _EXCL");
    if (amode & MPI_MODE_RDWR && amode & MPI_MODE_SEQUENTIAL)
        return OM_FAIL(MPI_ERR_AMODE, "MPI_MODE_RDWR excludes MPI_MODE_SEQUENTIAL");
    return 0;
}

/* Only rank 0 creates the file. It also takes the file's name, since the program may change its
 * folder before the close. */
static int open_descriptor(struct om_file *file, mode_t permissions, struct stat *status)
{
    const char *path = path_of(file->name);
    int amode = file->amode;
    int flags = amode & MPI_MODE_RDWR ? O_RDWR : amode & MPI_MODE_WRONLY ? O_WRONLY : O_RDONLY;
    if (file->rank == 0 && amode & MPI_MODE_CREATE)
        flags |= O_CREAT | (amode & MPI_MODE_EXCL ? O_EXCL : 0);
    file->fd = (int)ONWARD_RETRY(open(path, flags | O_CLOEXEC | O_NOCTTY, permissions));
    if (file->fd < 0 || fstat(file->fd, status) != 0)
        return om_file_fail(errno, "open", file->name);
    if (S_ISDIR(status->st_mode))
        return om_file_fail(EISDIR, "open", file->name);
    if (file->rank == 0 && amode & MPI_MODE_DELETE_ON_CLOSE) {
        char *folder = *path == '/' ? strdup("") : getcwd(NULL, 0);
        if (!folder || asprintf(&file->doomed, "%s/%s", folder, path) < 0)
            file->doomed = NULL;
        free(folder);
        if (!file->doomed)
            return om_file_fail(errno, "find the folder of", file->name);
    }
    return 0;
}

static int open_together(struct om_file *file, MPI_Comm comm, const char *filename, MPI_Info info)
{
    struct stat status = {0};
    struct om_hints hints = {0};
    mode_t permissions = 0;
    int error = filename ? check_amode(file->amode) : OM_FAIL(MPI_ERR_BAD_FILE, "the name is NULL");
    if (!error && !(file->name = strdup(filename)))
        error = om_no_memory();
    if (!error && !(error = om_hints_permissions(info, &permissions)) &&
        !(error = om_hints_read(file, info, &hints)) && file->rank == 0)
        error = open_descriptor(file, permissions, &status);
    if ((error = om_file_agree(file, error, "mode and hints",
                               om_hints_key(&hints) * 1024 + (unsigned)file->amode, NULL)))
        return error;

    int64_t found[] = {status.st_blksize, status.st_size};
    if ((error = onward_broadcast(file->group, found, sizeof found, 0)))
        return error;
    file->position = file->amode & MPI_MODE_APPEND ? (size_t)found[1] : 0;
    if ((error = om_shared_open(file, file->position)))
        return error;
    if (file->rank > 0)
        error = open_descriptor(file, 0, &status);
    if (!error && !(error = om_hints_init(file, (size_t)found[0])) &&
        !(error = om_hints_read(file, info, &hints)))
        error = PMPI_Comm_group(comm, &file->ranks);
    file->hints = hints;
    return om_file_agree(file, error, NULL, 0, NULL);
}

void om_file_release(struct om_file *file)
{
    if (--file->references > 0)
        return;
    free(file->unreported_text);
    free(file);
}

static void destroy(struct om_file *file)
{
    if (file->fd >= 0)
        close(file->fd);
    if (file->ranks != MPI_GROUP_NULL)
        PMPI_Group_free(&file->ranks);
    if (file->pointer)
        onward_window_free(file->pointer);
    onward_callback_remove(file->hook);
    onward_group_free(file->group);
    om_view_fini(&file->view);
    pthread_mutex_destroy(&file->atomic_mutex);
    free(file->exchange);
    free(file->doomed);
    free(file->name);
    om_object_fini(&file->object);
    om_file_release(file);
}

static int open_file(MPI_Comm handle, const char *filename, int amode, MPI_Info info, MPI_File *fh)
{
    struct om_comm *comm;
    int error = OM_CHECK_POINTER(fh);
    if (error)
        return error;
    *fh = MPI_FILE_NULL;
    if ((error = om_comm_get_kind(handle, false, &comm)))
        return error;
    struct om_file *file = malloc(sizeof *file);
    if (!file)
        return om_no_memory();
    *file = (struct om_file){.references = 1,
                             .fd = -1,
                             .amode = amode,
                             .rank = comm->rank,
                             .size = comm->size,
                             .ranks = MPI_GROUP_NULL,
                             .atomic_mutex = PTHREAD_MUTEX_INITIALIZER,
                             .split = MPI_REQUEST_NULL};
    om_object_init(&file->object, OM_FILE);
    om_view_init(&file->view);
    onward_list_init(&file->alone);
    onward_list_init(&file->together);
    if ((error = onward_group_dup(comm->group, &file->group)) ||
        (error = open_together(file, handle, filename, info))) {
        destroy(file);
        return error;
    }
    *fh = (MPI_File)file;
    return 0;
}

int PMPI_File_open(MPI_Comm comm, const char *filename, int amode, MPI_Info info, MPI_File *fh)
{
    return OM_FILE_RAISE(MPI_FILE_NULL, open_file(comm, filename, amode, info, fh));
}

/* A network file system may report a full disk only here. */
static int close_together(struct om_file *file)
{
    int error = om_background_report(file);
    if (file->split != MPI_REQUEST_NULL) {
        PMPI_Request_free(&file->split);
        error = OM_FAIL(MPI_ERR_OTHER, "a split collective was begun, and never ended");
    }
    if (close(file->fd) != 0 && errno != EINTR && !error)
        error = om_file_fail(errno, "finish writing", file->name);
    file->fd = -1;
    error = om_file_agree(file, error, NULL, 0, NULL);
    if (!(file->amode & MPI_MODE_DELETE_ON_CLOSE))
        return error;
    if (file->doomed && unlink(file->doomed) != 0 && errno != ENOENT && !error)
        error = om_file_fail(errno, "delete", file->name);
    return om_file_agree(file, error, NULL, 0, NULL);
}

int PMPI_File_close(MPI_File *fh)
{
    struct om_file *file;
    int error = OM_CHECK_POINTER(fh);
    if (error || (error = om_file_get(*fh, &file)))
        return OM_FILE_RAISE(MPI_FILE_NULL, error);
    error = OM_FILE_RAISE(*fh, close_together(file));
    destroy(file);
    *fh = MPI_FILE_NULL;
    return error;
}

int PMPI_File_delete(const char *filename, MPI_Info info)
{
    int error = filename ? om_info_check(info) : OM_FAIL(MPI_ERR_BAD_FILE, "the name is NULL");
    if (!error && unlink(path_of(filename)) != 0)
        error = om_file_fail(errno, "delete", filename);
    return OM_FILE_RAISE(MPI_FILE_NULL, error);
}

int PMPI_File_sync(MPI_File fh)
{
    struct om_file *file;
    int error = om_file_get(fh, &file);
    /* EINVAL: a device such as /dev/null has nothing to flush. */
    if (!error && !(error = om_background_report(file)) && !(file->amode & MPI_MODE_RDONLY) &&
        fdatasync(file->fd) != 0 && errno != EINVAL)
        error = om_file_fail(errno, "flush", file->name);
    return OM_FILE_RAISE(fh, error);
}

/* Rank 0 acts once every rank's earlier writes are done. */
static int resize(MPI_File fh, MPI_Offset size, bool allocate)
{
    struct om_file *file;
    int error = om_file_get(fh, &file), code = 0;
    if (error)
        return error;
    if (size < 0)
        error = OM_FAIL(MPI_ERR_ARG, "the size is negative: %jd", (intmax_t)size);
    else if (!(error = om_file_check_seekable(file)))
        error = om_file_check_mode(file, true);
    if ((error = om_file_agree(file, error, "size", (uint64_t)size, NULL)))
        return error;
    if (file->rank == 0 && (size > 0 || !allocate)) {
        do
            code = allocate                         ? posix_fallocate(file->fd, 0, size)
                   : ftruncate(file->fd, size) != 0 ? errno
                                                    : 0;
        while (code == EINTR);
    }
    return om_file_agree(file, code ? om_file_fail(code, "resize", file->name) : 0, NULL, 0, NULL);
}

int PMPI_File_set_size(MPI_File fh, MPI_Offset size)
{
    return OM_FILE_RAISE(fh, resize(fh, size, false));
}

int PMPI_File_preallocate(MPI_File fh, MPI_Offset size)
{
    return OM_FILE_RAISE(fh, resize(fh, size, true));
}

int PMPI_File_get_size(MPI_File fh, MPI_Offset *size)
{
    struct om_file *file;
    int error = om_file_get(fh, &file);
    if (!error && !(error = OM_CHECK_POINTER(size)))
        error = om_file_size(file, size);
    return OM_FILE_RAISE(fh, error);
}

int PMPI_File_set_atomicity(MPI_File fh, int flag)
{
    struct om_file *file;
    int error = om_file_get(fh, &file);
    if (!error && !(error = om_file_agree(file, 0, "flag", flag != 0, NULL)))
        file->atomic = flag;
    return OM_FILE_RAISE(fh, error);
}

int PMPI_File_get_atomicity(MPI_File fh, int *flag)
{
    struct om_file *file;
    int error = om_file_get(fh, &file);
    return OM_FILE_RAISE(fh, error ? error : om_output(OM_OUTPUT(flag), file->atomic));
}

int PMPI_File_get_amode(MPI_File fh, int *amode)
{
    struct om_file *file;
    int error = om_file_get(fh, &file);
    return OM_FILE_RAISE(fh, error ? error : om_output(OM_OUTPUT(amode), file->amode));
}

int PMPI_File_get_group(MPI_File fh, MPI_Group *group)
{
    struct om_file *file;
    int error = om_file_get(fh, &file);
    if (!error && !(error = OM_CHECK_POINTER(group)))
        error = PMPI_Group_excl(file->ranks, 0, NULL, group);
    return OM_FILE_RAISE(fh, error);
}
