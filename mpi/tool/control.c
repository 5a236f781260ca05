/* Control variables and their enumerations. A value is read from the parameter's sources, and
 * written as onward_param_set() does. */
#include "mpi/tool/tool.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

enum { TEXT_ROOM = 4096 };

struct handle {
    struct onward_list node;
    const struct om_cvar *cvar;
    int count;
};

static struct onward_list handles = {&handles, &handles};

static MPI_Datatype type_of(const struct onward_param *row)
{
    if (row->type >= ONWARD_PARAM_STRING)
        return MPI_CHAR;
    bool small =
        row->type == ONWARD_PARAM_INT && row->min >= INT_MIN && row->max && row->max <= INT_MAX;
    return small || *row->choices ? MPI_INT : MPI_COUNT;
}

/* Copies a choice's name; false if there is no such choice. */
static bool name_choice(const struct onward_param *row, int64_t index, char name[TEXT_ROOM])
{
    const char *at = row->choices;
    for (; index > 0 && (at = strchr(at, ',')); index--)
        at++;
    if (index != 0)
        return false;
    snprintf(name, TEXT_ROOM, "%.*s", (int)strcspn(at, ","), at);
    return true;
}

/* An enumeration's handle is the address of its variable. */
static int enter_enum(MPI_T_enum handle, const struct onward_param **row)
{
    int error = om_tool_enter();
    const struct om_cvar *cvar;
    for (int index = 0; !error && (cvar = om_cvar_at(index)); index++) {
        *row = &cvar->row;
        if ((const void *)cvar == handle && *cvar->row.choices)
            return 0;
    }
    return error ? error : MPI_T_ERR_INVALID_HANDLE;
}

int PMPI_T_enum_get_info(MPI_T_enum enumtype, int *num, char *name, int *name_len)
{
    const struct onward_param *row;
    int error = enter_enum(enumtype, &row), count = 0;
    if (!error) {
        for (char item[TEXT_ROOM]; name_choice(row, count, item);)
            count++;
        OM_GIVE(num, count);
        om_tool_text(row->name, name, name_len);
    }
    return om_tool_leave(error);
}

int PMPI_T_enum_get_item(MPI_T_enum enumtype, int indx, int *value, char *name, int *name_len)
{
    const struct onward_param *row;
    char item[TEXT_ROOM];
    int error = enter_enum(enumtype, &row);
    if (!error && !name_choice(row, indx, item))
        error = MPI_T_ERR_INVALID_INDEX;
    if (!error) {
        OM_GIVE(value, indx);
        om_tool_text(item, name, name_len);
    }
    return om_tool_leave(error);
}

static int enter_cvar(int index, const struct om_cvar **cvar)
{
    int error = om_tool_enter();
    *cvar = om_cvar_at(index);
    return error || *cvar ? error : MPI_T_ERR_INVALID_INDEX;
}

int PMPI_T_cvar_get_info(int cvar_index, char *name, int *name_len, int *verbosity,
                         MPI_Datatype *datatype, MPI_T_enum *enumtype, char *desc, int *desc_len,
                         int *bind, int *scope)
{
    const struct om_cvar *cvar;
    int error = enter_cvar(cvar_index, &cvar);
    if (!error) {
        om_tool_text(cvar->row.name, name, name_len);
        om_tool_text(cvar->row.help, desc, desc_len);
        OM_GIVE(verbosity, om_tool_verbosity(cvar->row.level));
        OM_GIVE(datatype, type_of(&cvar->row));
        OM_GIVE(enumtype, *cvar->row.choices ? (MPI_T_enum)(uintptr_t)cvar : MPI_T_ENUM_NULL);
        OM_GIVE(bind, MPI_T_BIND_NO_OBJECT);
        OM_GIVE(scope, cvar->scope);
    }
    return om_tool_leave(error);
}

static int explain(int error)
{
    onward_log("MPI_T: %s", onward_last_error()); /* its codes carry no text */
    return error;
}

/* The caller frees *text. */
static int current_text(const struct onward_param *row, char **text)
{
    if (onward_param_get(row->name, text) != ONWARD_OK)
        return explain(MPI_T_ERR_INVALID);
    return *text || (*text = strdup(row->initial)) ? 0 : MPI_T_ERR_MEMORY;
}

static int make_handle(const struct om_cvar *cvar, MPI_T_cvar_handle *made, int *count)
{
    char *text;
    int error = current_text(&cvar->row, &text);
    if (error)
        return error;
    size_t size = strlen(text) + 1;
    free(text);
    struct handle *handle = malloc(sizeof *handle);
    if (!handle)
        return MPI_T_ERR_MEMORY;
    handle->cvar = cvar;
    handle->count = type_of(&cvar->row) != MPI_CHAR ? 1 : size > TEXT_ROOM ? (int)size : TEXT_ROOM;
    onward_list_append(&handles, &handle->node);
    *made = (MPI_T_cvar_handle)handle;
    OM_GIVE(count, handle->count);
    return 0;
}

int PMPI_T_cvar_handle_alloc(int cvar_index, void *obj_handle, MPI_T_cvar_handle *handle,
                             int *count)
{
    const struct om_cvar *cvar;
    (void)obj_handle;
    int error = enter_cvar(cvar_index, &cvar);
    if (!error)
        error = handle ? make_handle(cvar, handle, count) : MPI_T_ERR_INVALID;
    return om_tool_leave(error);
}

static int enter_handle(MPI_T_cvar_handle handle, const void *pointer)
{
    int error = om_tool_enter();
    if (!error && !om_tool_has(&handles, handle))
        return MPI_T_ERR_INVALID_HANDLE;
    return error || pointer ? error : MPI_T_ERR_INVALID;
}

int PMPI_T_cvar_handle_free(MPI_T_cvar_handle *handle)
{
    struct handle *own = handle ? (struct handle *)*handle : NULL;
    int error = enter_handle((MPI_T_cvar_handle)own, own);
    if (!error) {
        onward_list_remove(&own->node);
        free(own);
        *handle = MPI_T_CVAR_HANDLE_NULL;
    }
    return om_tool_leave(error);
}

void om_cvar_handles_free(void)
{
    while (!onward_list_empty(&handles))
        free(onward_list_pop(&handles));
}

static int read_value(const struct handle *handle, void *buffer)
{
    const struct onward_param *row = &handle->cvar->row;
    char *text;
    int64_t number;
    int error = current_text(row, &text);
    if (error)
        return error;
    if (onward_param_parse(row, text, &number) != ONWARD_OK)
        error = explain(MPI_T_ERR_INVALID);
    else if (type_of(row) == MPI_CHAR)
        om_copy_text(buffer, (size_t)handle->count, text);
    else if (type_of(row) == MPI_INT)
        *(int *)buffer = (int)number;
    else
        *(MPI_Count *)buffer = number;
    free(text);
    return error;
}

int PMPI_T_cvar_read(MPI_T_cvar_handle handle, void *buf)
{
    int error = enter_handle(handle, buf);
    return om_tool_leave(error ? error : read_value((struct handle *)handle, buf));
}

/* The value as a user would type it, or NULL if the parameter does not take it. */
static const char *spell(const struct handle *handle, const void *buffer, char text[TEXT_ROOM])
{
    const struct onward_param *row = &handle->cvar->row;
    if (type_of(row) == MPI_CHAR)
        return strnlen(buffer, (size_t)handle->count) < (size_t)handle->count ? buffer : NULL;
    int64_t number = type_of(row) == MPI_INT ? *(const int *)buffer : *(const MPI_Count *)buffer;
    if (*row->choices)
        return name_choice(row, number, text) ? text : NULL;
    snprintf(text, TEXT_ROOM, "%" PRId64 "%s", number,
             row->type == ONWARD_PARAM_DURATION ? "ns" : "");
    return onward_param_parse(row, text, &number) == ONWARD_OK ? text : NULL;
}

static int write_value(const struct handle *handle, const void *buffer)
{
    const char *name = handle->cvar->row.name;
    char room[TEXT_ROOM];
    if (handle->cvar->scope == MPI_T_SCOPE_READONLY || om_too_late_to_set())
        return MPI_T_ERR_CVAR_SET_NEVER;
    const char *text = spell(handle, buffer, room);
    if (!text)
        return MPI_T_ERR_INVALID;
    int status = onward_param_set(name, text);
    if (status != ONWARD_OK)
        return status == ONWARD_ERR_STATE ? MPI_T_ERR_CVAR_SET_NOT_NOW : MPI_T_ERR_MEMORY;
    if (strcmp(name, "mca_base_component_path") != 0 || om_tool_scan() == 0)
        return 0;
    onward_param_set(name, NULL);
    return MPI_T_ERR_INVALID;
}

int PMPI_T_cvar_write(MPI_T_cvar_handle handle, const void *buf)
{
    int error = enter_handle(handle, buf);
    return om_tool_leave(error ? error : write_value((struct handle *)handle, buf));
}
