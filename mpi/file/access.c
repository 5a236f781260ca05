/* An access by one rank alone. A write touches its own runs only; a read of short runs that lie
 * close together takes the gaps along ("data sieving"). */
#include "mpi/file/access.h"

#include "mpi/datatype/copy.h"
#include "mpi/datatype/external.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Both buffers stay in the second-level cache. Reading the widest gap costs one system call. */
enum { STAGE = 256 << 10, SIEVE = 256 << 10, WIDEST_GAP = 4096 };

/* A step makes about this many system calls at most. */
enum { RUNS_PER_STEP = 1024 };

static int check_length(const struct om_view *view, size_t length)
{
    if (length % view->unit)
        return OM_FAIL(MPI_ERR_TYPE, "%zu bytes are not a whole number of etypes of %zu", length,
                       view->unit);
    return 0;
}

static int open_external(struct om_access *access, const void *data, MPI_Count count,
                         struct om_type *type)
{
    struct om_type *external;
    int error = om_type_external(type, &external);
    size_t length = error ? 0 : (size_t)count * external->size;
    if (error || length == 0)
        return error;
    if (!(access->memory.data = malloc(length)))
        return om_no_memory();
    access->memory.length = length;
    access->data = (void *)data;
    access->type = type;
    om_type_hold(type);
    if (access->writing)
        om_external_convert(type, data, access->memory.data, length, true);
    return 0;
}

void om_access_open(struct om_access *access, struct om_file *file, bool writing, const void *data,
                    MPI_Count count, MPI_Datatype datatype)
{
    struct om_type *type;
    memset(access, 0, offsetof(struct om_access, runs));
    access->file = file;
    access->writing = writing;
    int error = om_file_check_mode(file, writing);
    if (!error && !(error = om_check_data(data, count, datatype, &type))) {
        if (file->view.external)
            error = open_external(access, data, count, type);
        else
            access->memory = om_buffer_of(data, count, type);
    }
    if (error || (error = check_length(&file->view, access->memory.length)))
        om_access_fail(access, error);
}

void om_access_fail(struct om_access *access, int error)
{
    if (!access->error)
        access->error = error;
    access->ended = true;
}

void om_access_place(struct om_access *access, size_t position)
{
    const struct om_view *view = &access->file->view;
    int error = 0;
    access->position = position;
    if (access->memory.length == 0 || (view->layout->size == 0 && !access->writing))
        access->ended = true;
    if (!access->ended && (error = om_view_bounds(view, position, access->memory.length,
                                                  &access->low, &access->high)))
        om_access_fail(access, error);
    om_runs_begin(&access->runs, view->layout, position, access->ended ? 0 : access->memory.length);
}

size_t om_access_close(struct om_access *access)
{
    size_t done = access->done;
    free(access->stage);
    free(access->sieve);
    om_buffer_release(&access->memory);
    if (!access->type)
        return done;
    if (access->writing && done % access->type->external->size == 0)
        done = done / access->type->external->size * access->type->size;
    else
        done = om_external_convert(access->type, access->data, access->memory.data, done,
                                   access->writing);
    free(access->memory.data);
    om_type_release(access->type);
    return done;
}

size_t om_transfer(int fd, bool writing, char *data, size_t length, MPI_Offset place, int *code)
{
    size_t done = 0;
    while (done < length) {
        off_t at = place + (off_t)done;
        long moved = ONWARD_RETRY(writing ? pwrite(fd, data + done, length - done, at)
                                          : pread(fd, data + done, length - done, at));
        if (moved < 0 || (moved == 0 && writing))
            *code = moved < 0 ? errno : ENOSPC;
        if (moved <= 0)
            break;
        done += (size_t)moved;
    }
    return done;
}

static size_t transfer(struct om_access *access, char *data, size_t length, MPI_Aint displacement)
{
    const struct om_file *file = access->file;
    int code = 0;
    size_t done = om_transfer(file->fd, access->writing, data, length,
                              file->view.displacement + displacement, &code);
    access->ended = done < length;
    if (code)
        om_access_fail(access, om_file_fail(code, access->writing ? "write" : "read", file->name));
    return done;
}

/* Reads up to `most` bytes of close runs in one go. 0 if there is no gap to bridge. */
static size_t read_sieved(struct om_access *access, char *to, size_t most)
{
    struct om_runs ahead = access->runs;
    struct om_strided part;
    MPI_Aint start = om_runs_place(&ahead), end = start;
    size_t length = 0;
    for (MPI_Aint next = start; next != OM_NO_RUN && next >= end && next - end <= WIDEST_GAP;
         next = om_runs_place(&ahead)) {
        if (!om_runs_within(&ahead, start, SIEVE, most - length, &part) ||
            part.stride - (MPI_Aint)part.length > WIDEST_GAP)
            break;
        end = om_strided_end(&part);
        length += part.count * part.length;
    }
    if (length == (size_t)(end - start) || (!access->sieve && !(access->sieve = malloc(SIEVE))))
        return 0;
    size_t got = transfer(access, access->sieve, (size_t)(end - start), start);
    for (length = 0; om_runs_within(&access->runs, start, got, most - length, &part);
         length += part.count * part.length)
        om_copy_strided((uintptr_t)to + length, part.length,
                        (uintptr_t)access->sieve + (size_t)(part.displacement - start),
                        (size_t)part.stride, part.length, part.count);
    return length;
}

bool om_access_step(struct om_access *access, size_t most)
{
    const struct onward_buffer *memory = &access->memory;
    size_t run = access->file->view.run, moved = 0;
    size_t length = om_smaller(memory->length - access->done, most);
    bool sieving = !access->writing && run < OM_SHORT_RUN;
    if (access->ended || length == 0)
        return true;
    if (run < OM_SHORT_RUN)
        length = om_smaller(length, run * RUNS_PER_STEP * (sieving ? 16 : 1));
    char *stream = (char *)memory->data + access->done;
    if (memory->layout) {
        length = om_smaller(length, STAGE);
        if (!access->stage && !(access->stage = malloc(om_smaller(memory->length, STAGE)))) {
            om_access_fail(access, om_no_memory());
            return true;
        }
        stream = access->stage;
        if (access->writing)
            memory->layout->pack(memory, access->done, stream, length);
    }
    while (moved < length && !access->ended) {
        struct om_run next;
        size_t got = sieving ? read_sieved(access, stream + moved, length - moved) : 0;
        if (!got && !access->ended && om_runs_next(&access->runs, length - moved, &next))
            got = transfer(access, stream + moved, next.length, next.displacement);
        moved += got;
    }
    if (memory->layout && !access->writing)
        memory->layout->unpack(memory, access->done, stream, moved);
    access->done += moved;
    return access->ended || access->done == memory->length;
}

/* The lock belongs to the descriptor, so closing another one of the same file does not drop it. */
static void lock_range(struct om_access *access, short kind)
{
    struct flock range = {.l_type = kind,
                          .l_whence = SEEK_SET,
                          .l_start = access->low,
                          .l_len = access->high - access->low};
    if (ONWARD_RETRY(fcntl(access->file->fd, F_OFD_SETLKW, &range)) != 0 && !access->error)
        om_access_fail(access,
                       om_file_fail(errno, "take atomic mode's lock on", access->file->name));
}

void om_access_run(struct om_access *access)
{
    struct om_file *file = access->file;
    bool locking = file->atomic && !access->ended;
    if (locking) {
        pthread_mutex_lock(&file->atomic_mutex);
        lock_range(access, access->writing ? F_WRLCK : F_RDLCK);
    }
    while (!om_access_step(access, SIZE_MAX))
        continue;
    if (locking) {
        lock_range(access, F_UNLCK);
        pthread_mutex_unlock(&file->atomic_mutex);
    }
}
