/* The hints that a file takes from an info object. Others are ignored, as the standard asks. */
#include "mpi/core/info.h"
#include "mpi/file/access.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* By default a window stays in the second-level cache, unless the file system wants more. */
enum { SMALLEST_WINDOW = 4096, DEFAULT_WINDOW = 512 << 10, LARGEST_WINDOW = 256 << 20 };
enum { AGGREGATORS_PER_HOST = 2 };

static long long clamp(long long value, long long low, long long high)
{
    return value < low ? low : value > high ? high : value;
}

int om_hints_init(struct om_file *file, size_t block)
{
    int highest = 0, hosts = 0;
    for (int rank = 0; rank < file->size; rank++) {
        int host = onward_host_of(onward_group_job_rank(file->group, rank));
        highest = host > highest ? host : highest;
    }
    bool *seen = calloc((size_t)highest + 1, sizeof *seen);
    if (!seen)
        return om_no_memory();
    for (int rank = 0; rank < file->size; rank++) {
        int host = onward_host_of(onward_group_job_rank(file->group, rank));
        hosts += !seen[host];
        seen[host] = true;
    }
    free(seen);
    file->hints =
        (struct om_hints){true, (int)clamp((long long)hosts * AGGREGATORS_PER_HOST, 1, file->size),
                          (size_t)clamp((long long)block, DEFAULT_WINDOW, LARGEST_WINDOW)};
    return 0;
}

/* Leaves *value alone if the hint is not there, and otherwise brings it within the bounds. */
static int read_number(MPI_Info info, const char *key, int base, long long low, long long high,
                       long long *value)
{
    const char *text = om_info_value(info, key);
    char *end;
    if (!text)
        return 0;
    long long number = strtoll(text, &end, base);
    if (end == text || end[strspn(end, " \t")])
        return OM_FAIL(MPI_ERR_INFO_VALUE, "the hint %s must be %s number, not \"%s\"", key,
                       base == 8 ? "an octal" : "a whole", text);
    *value = clamp(number, low, high);
    return 0;
}

int om_hints_read(const struct om_file *file, MPI_Info info, struct om_hints *hints)
{
    long long aggregators = file->hints.aggregators, window = (long long)file->hints.window;
    int error = om_info_check(info);
    *hints = file->hints;
    if (error || (error = read_number(info, "cb_nodes", 10, 1, file->size, &aggregators)) ||
        (error = read_number(info, "cb_buffer_size", 10, SMALLEST_WINDOW, LARGEST_WINDOW, &window)))
        return error;
    hints->aggregators = (int)aggregators;
    hints->window = (size_t)window;
    const char *text = om_info_value(info, "collective_buffering");
    if (text && !(hints->gathering = strcasecmp(text, "true") == 0) &&
        strcasecmp(text, "false") != 0)
        return OM_FAIL(MPI_ERR_INFO_VALUE,
                       "the hint collective_buffering must be true or false, not \"%s\"", text);
    return 0;
}

int om_hints_permissions(MPI_Info info, mode_t *mode)
{
    long long permissions = 0666;
    int error = om_info_check(info);
    if (!error)
        error = read_number(info, "file_perm", 8, 0, 07777, &permissions);
    *mode = (mode_t)permissions & 0777;
    return error;
}

uint64_t om_hints_key(const struct om_hints *hints)
{
    return ((uint64_t)hints->aggregators * LARGEST_WINDOW + hints->window) * 2 + hints->gathering;
}

void om_hints_apply(struct om_file *file, const struct om_hints *hints)
{
    if (om_hints_key(hints) != om_hints_key(&file->hints)) {
        free(file->exchange);
        file->exchange = NULL;
    }
    file->hints = *hints;
    om_gather_prepare(file);
}

int PMPI_File_set_info(MPI_File fh, MPI_Info info)
{
    struct om_file *file;
    struct om_hints hints;
    int error = om_file_get(fh, &file);
    if (error)
        return OM_FILE_RAISE(fh, error);
    error = om_hints_read(file, info, &hints);
    if (!(error = om_file_agree(file, error, "hints", om_hints_key(&hints), NULL)))
        om_hints_apply(file, &hints);
    return OM_FILE_RAISE(fh, error);
}

int PMPI_File_get_info(MPI_File fh, MPI_Info *info_used)
{
    struct om_file *file;
    char window[24], aggregators[24], name[MPI_MAX_INFO_VAL];
    int error = om_file_get(fh, &file);
    if (error)
        return OM_FILE_RAISE(fh, error);
    snprintf(window, sizeof window, "%zu", file->hints.window);
    snprintf(aggregators, sizeof aggregators, "%d", file->hints.aggregators);
    om_copy_text(name, sizeof name, file->name);
    const char *const pairs[] = {"filename",
                                 name,
                                 "collective_buffering",
                                 file->hints.gathering ? "true" : "false",
                                 "cb_buffer_size",
                                 window,
                                 "cb_nodes",
                                 aggregators,
                                 "mpi_memory_alloc_kinds",
                                 "mpi,system",
                                 NULL};
    return OM_FILE_RAISE(fh, om_info_make(MPI_INFO_NULL, pairs, info_used));
}
