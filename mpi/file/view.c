/* Views, and the individual file pointer. */
#include "mpi/datatype/external.h"
#include "mpi/datatype/runs.h"
#include "mpi/file/file.h"

#include <string.h>

void om_view_init(struct om_view *view)
{
    struct om_type *byte = om_type_peek(MPI_BYTE);
    *view = (struct om_view){0, byte, byte, byte, 1, SIZE_MAX, "native"};
}

void om_view_fini(const struct om_view *view)
{
    om_type_release(view->etype);
    om_type_release(view->filetype);
}

int om_view_position(const struct om_view *view, size_t base, MPI_Offset offset, size_t *position)
{
    ptrdiff_t bytes;
    if (__builtin_mul_overflow(offset, view->unit, &bytes) ||
        __builtin_add_overflow(bytes, base, &bytes) || bytes < 0)
        return OM_FAIL(MPI_ERR_ARG, "the offset %jd leads before the view's start, or too far",
                       (intmax_t)offset);
    *position = (size_t)bytes;
    return 0;
}

int om_view_bounds(const struct om_view *view, size_t position, size_t length, MPI_Offset *low,
                   MPI_Offset *high)
{
    const struct om_type *type = view->layout;
    bool whole = view->run == SIZE_MAX; /* then each byte counts as a tile */
    size_t size = whole ? 1 : type->size;
    MPI_Aint extent = whole ? 1 : type->extent, span = whole ? 1 : type->true_extent;
    MPI_Offset origin = view->displacement + type->true_lb;
    if (size == 0)
        return OM_FAIL(MPI_ERR_TYPE, "the view is empty, as its filetype has no data");
    if (__builtin_mul_overflow((position + length - 1) / size, extent, high) ||
        __builtin_add_overflow(*high, span, high) || __builtin_add_overflow(*high, origin, high))
        return OM_FAIL(MPI_ERR_ARG, "the access ends beyond the largest offset of a file");
    *low = origin + (MPI_Offset)(position / size) * extent;
    return 0;
}

MPI_Offset om_view_place(const struct om_view *view, size_t position)
{
    struct om_strided run;
    om_type_list(view->layout, &position, position + 1, &run, 1);
    return view->displacement + run.displacement;
}

/* The first etype that starts at or beyond the end of the file, by bisection. */
static int find_end(const struct om_file *file, size_t *position)
{
    const struct om_view *view = &file->view;
    MPI_Offset size, low, high;
    int error = om_file_size(file, &size);
    size_t first = 0, last = view->layout->size ? (size_t)size / view->unit + 1 : 0;
    while (!error && first < last) {
        size_t middle = first + (last - first) / 2;
        if (!om_view_bounds(view, middle * view->unit, 1, &low, &high) &&
            om_view_place(view, middle * view->unit) < size)
            first = middle + 1;
        else
            last = middle;
    }
    *position = first * view->unit;
    return error;
}

int om_view_seek(const struct om_file *file, size_t current, MPI_Offset offset, int whence,
                 size_t *position)
{
    size_t base = whence == MPI_SEEK_CUR ? current : 0;
    int error = om_file_check_seekable(file);
    if (error || (whence == MPI_SEEK_END && (error = find_end(file, &base))))
        return error;
    if (whence != MPI_SEEK_SET && whence != MPI_SEEK_CUR && whence != MPI_SEEK_END)
        return OM_FAIL(MPI_ERR_ARG, "`whence` must be MPI_SEEK_SET, _CUR or _END");
    return om_view_position(&file->view, base, offset, position);
}

static int choose_datarep(const char *datarep, struct om_view *view)
{
    static const char *const names[] = {"external32", "native", "internal"};
    for (size_t i = 0; datarep && i < sizeof names / sizeof *names; i++)
        if (strcasecmp(datarep, names[i]) == 0) {
            view->datarep = names[i];
            view->external = i == 0;
            return 0;
        }
    return OM_FAIL(MPI_ERR_UNSUPPORTED_DATAREP,
                   "the representation must be \"native\", \"internal\" or \"external32\"");
}

static int get_view_type(const struct om_file *file, const struct om_view *view,
                         MPI_Datatype handle, struct om_type **type, struct om_type **in_file)
{
    int error = om_type_get(handle, type);
    if (error || (error = om_check_data(NULL, 0, handle, in_file)))
        return error;
    if (view->external && (error = om_type_external(*type, in_file)))
        return error;
    if ((*in_file)->true_lb < 0 || (*in_file)->extent < 0 || (*in_file)->descends)
        return OM_FAIL(MPI_ERR_IO, "a view's types need displacements that ascend from 0 or more; "
                                   "sort them, and put the order into the buffer's type");
    if ((*in_file)->overlaps && !(file->amode & MPI_MODE_RDONLY))
        return OM_FAIL(MPI_ERR_IO, "a view's types may overlap only with MPI_MODE_RDONLY");
    return 0;
}

static int make_view(const struct om_file *file, MPI_Offset displacement, MPI_Datatype etype,
                     MPI_Datatype filetype, const char *datarep, struct om_view *view)
{
    struct om_type *unit, *layout;
    int error = choose_datarep(datarep, view);
    if (error || (error = get_view_type(file, view, etype, &view->etype, &unit)) ||
        (error = get_view_type(file, view, filetype, &view->filetype, &layout)))
        return error;
    if (displacement < 0 || displacement > INT64_MAX - layout->true_lb)
        return OM_FAIL(MPI_ERR_ARG, "the displacement is negative or too large: %jd",
                       (intmax_t)displacement);
    if (layout->size && (unit->size == 0 || layout->size % unit->size))
        return OM_FAIL(MPI_ERR_TYPE, "a filetype of %zu bytes is not made of etypes of %zu",
                       layout->size, unit->size);
    view->displacement = displacement;
    view->layout = layout;
    view->unit = unit->size ? unit->size : 1;
    view->run = layout->size && om_is_run(layout, SIZE_MAX)
                    ? SIZE_MAX
                    : layout->size / om_shape_runs(&layout->shape, layout->shape.loop_count);
    view->any_short = layout->size && view->run < OM_SHORT_RUN;
    return 0;
}

static int find_byte(const struct om_view *view, size_t position, MPI_Offset *place)
{
    MPI_Offset low, high;
    int error = view->layout->size ? om_view_bounds(view, position, 1, &low, &high) : 0;
    if (!error)
        *place = view->layout->size ? om_view_place(view, position) : view->displacement;
    return error;
}

/* In a sequential file, a view starts where the shared pointer is once all ranks have come. */
static int find_current(struct om_file *file, MPI_Offset *displacement)
{
    size_t position;
    int error = om_file_agree(file, 0, NULL, 0, NULL);
    if (error || *displacement != MPI_DISPLACEMENT_CURRENT ||
        (error = om_shared_advance(file, 0, &position)))
        return error;
    return find_byte(&file->view, position, displacement);
}

static int set_view(struct om_file *file, MPI_Offset displacement, MPI_Datatype etype,
                    MPI_Datatype filetype, const char *datarep, MPI_Info info)
{
    struct om_view view = {0};
    struct om_hints hints = file->hints;
    int error = file->amode & MPI_MODE_SEQUENTIAL ? find_current(file, &displacement) : 0;
    if (!error && !(error = om_hints_read(file, info, &hints)))
        error = make_view(file, displacement, etype, filetype, datarep, &view);
    if ((error = om_file_agree(file, error, "representation and hints",
                               om_hints_key(&hints) * 2 + view.external, &view.any_short)))
        return error;
    om_type_hold(view.etype);
    om_type_hold(view.filetype);
    om_view_fini(&file->view);
    file->view = view;
    om_hints_apply(file, &hints);
    file->position = 0;
    return om_shared_rewind(file);
}

int PMPI_File_set_view(MPI_File fh, MPI_Offset disp, MPI_Datatype etype, MPI_Datatype filetype,
                       const char *datarep, MPI_Info info)
{
    struct om_file *file;
    int error = om_file_get(fh, &file);
    return OM_FILE_RAISE(fh, error ? error : set_view(file, disp, etype, filetype, datarep, info));
}

int PMPI_File_get_view(MPI_File fh, MPI_Offset *disp, MPI_Datatype *etype, MPI_Datatype *filetype,
                       char *datarep)
{
    struct om_file *file;
    int error = om_file_get(fh, &file);
    if (error || (error = OM_CHECK_POINTER(disp)) || (error = OM_CHECK_POINTER(etype)) ||
        (error = OM_CHECK_POINTER(filetype)) || (error = OM_CHECK_POINTER(datarep)))
        return OM_FILE_RAISE(fh, error);
    *disp = file->view.displacement;
    *etype = om_type_give(file->view.etype);
    *filetype = om_type_give(file->view.filetype);
    om_copy_text(datarep, MPI_MAX_DATAREP_STRING, file->view.datarep);
    return MPI_SUCCESS;
}

int PMPI_File_seek(MPI_File fh, MPI_Offset offset, int whence)
{
    struct om_file *file;
    size_t position;
    int error = om_file_get(fh, &file);
    if (!error && !(error = om_view_seek(file, file->position, offset, whence, &position)))
        file->position = position;
    return OM_FILE_RAISE(fh, error);
}

int PMPI_File_get_position(MPI_File fh, MPI_Offset *offset)
{
    struct om_file *file;
    int error = om_file_get(fh, &file);
    if (!error && !(error = om_file_check_seekable(file)))
        error = om_output(OM_OUTPUT(offset), (MPI_Count)(file->position / file->view.unit));
    return OM_FILE_RAISE(fh, error);
}

int PMPI_File_get_byte_offset(MPI_File fh, MPI_Offset offset, MPI_Offset *disp)
{
    struct om_file *file;
    size_t position;
    int error = om_file_get(fh, &file);
    if (!error && !(error = OM_CHECK_POINTER(disp)) &&
        !(error = om_view_position(&file->view, 0, offset, &position)))
        error = find_byte(&file->view, position, disp);
    return OM_FILE_RAISE(fh, error);
}
