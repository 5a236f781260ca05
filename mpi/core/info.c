/* Info objects. They work before MPI_Init and after MPI_Finalize too. */
#include "mpi/core/info.h"

#include "mpi/comm/comm.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { INFO_MAGIC = 0x496e666f };

/* Under om_lock(). Each entry is a key, its end mark, and the value. */
struct info {
    int magic;
    int count;
    char **entries;
};

static struct info environment = {INFO_MAGIC};

static const char *value_of(const char *entry)
{
    return entry + strlen(entry) + 1;
}

static int find(const struct info *info, const char *key)
{
    int i = 0;
    while (i < info->count && strcmp(info->entries[i], key) != 0)
        i++;
    return i;
}

static int set(struct info *info, const char *key, const char *value)
{
    char *entry;
    int i = find(info, key);
    char **entries = reallocarray(info->entries, (size_t)info->count + 1, sizeof *entries);
    if (entries)
        info->entries = entries;
    if (!entries || asprintf(&entry, "%s%c%s", key, '\0', value) < 0)
        return om_no_memory();
    if (i < info->count)
        free(entries[i]);
    else
        info->count++;
    entries[i] = entry;
    return 0;
}

static void destroy(struct info *info)
{
    for (int i = 0; i < info->count; i++)
        free(info->entries[i]);
    free(info->entries);
    *(volatile int *)&info->magic = 0; /* or the compiler drops a store before free() */
    free(info);
}

/* Fills in MPI_INFO_ENV with what is known by now. */
static int describe_environment(void)
{
    char ranks[16];
    snprintf(ranks, sizeof ranks, "%d", om_comm_world.size);
    int error = 0;
    if (environment.count == 0)
        error = set(&environment, "command", program_invocation_name);
    if (!error && environment.count == 1 && om_context)
        error = set(&environment, "maxprocs", ranks);
    return error;
}

static int get(MPI_Info handle, struct info **info)
{
    *info = handle == MPI_INFO_ENV ? &environment : (struct info *)handle;
    if (!om_is_object(*info) || (*info)->magic != INFO_MAGIC)
        return OM_FAIL(MPI_ERR_INFO, "the info object is null, freed, or was never made");
    om_lock();
    int error = handle == MPI_INFO_ENV ? describe_environment() : 0;
    om_unlock();
    return error;
}

static int get_with_key(MPI_Info handle, const char *key, struct info **info)
{
    if (!key || !key[0] || strlen(key) >= MPI_MAX_INFO_KEY)
        return OM_FAIL(MPI_ERR_INFO_KEY, "a key has 1 to %d characters", MPI_MAX_INFO_KEY - 1);
    return get(handle, info);
}

int om_info_check(MPI_Info info)
{
    struct info *unused;
    return info == MPI_INFO_NULL ? 0 : get(info, &unused);
}

const char *om_info_value(MPI_Info info, const char *key)
{
    struct info *self;
    if (info == MPI_INFO_NULL || get(info, &self))
        return NULL;
    om_lock();
    int i = find(self, key);
    const char *value = i < self->count ? value_of(self->entries[i]) : NULL;
    om_unlock();
    return value;
}

int om_info_make(MPI_Info model, const char *const *pairs, MPI_Info *info)
{
    struct info *from = NULL;
    int error = OM_CHECK_POINTER(info);
    if (error || (model != MPI_INFO_NULL && (error = get(model, &from))))
        return error;
    struct info *made = calloc(1, sizeof *made);
    if (!made)
        return om_no_memory();
    made->magic = INFO_MAGIC;
    om_lock();
    for (int i = 0; from && i < from->count && !error; i++)
        error = set(made, from->entries[i], value_of(from->entries[i]));
    om_unlock();
    for (; pairs && *pairs && !error; pairs += 2)
        error = set(made, pairs[0], pairs[1]);
    if (error)
        destroy(made);
    else
        *info = (MPI_Info)made;
    return error;
}

int PMPI_Info_create(MPI_Info *info)
{
    return om_raise(MPI_COMM_NULL, __func__, om_info_make(MPI_INFO_NULL, NULL, info));
}

int PMPI_Info_create_env(int argc, char *argv[], MPI_Info *info)
{
    /* Only what is known before MPI_Init, so that the answer is the same at any time. */
    const char *pairs[] = {"command", program_invocation_name, NULL};
    (void)argc, (void)argv;
    return om_raise(MPI_COMM_NULL, __func__, om_info_make(MPI_INFO_NULL, pairs, info));
}

int PMPI_Info_dup(MPI_Info info, MPI_Info *newinfo)
{
    struct info *unused;
    int error = get(info, &unused);
    return om_raise(MPI_COMM_NULL, __func__, error ? error : om_info_make(info, NULL, newinfo));
}

int PMPI_Info_free(MPI_Info *info)
{
    struct info *self;
    int error = OM_CHECK_POINTER(info);
    if (!error && *info == MPI_INFO_ENV)
        error = OM_FAIL(MPI_ERR_INFO, "MPI_INFO_ENV cannot be freed");
    if (error || (error = get(*info, &self)))
        return om_raise(MPI_COMM_NULL, __func__, error);
    destroy(self);
    *info = MPI_INFO_NULL;
    return MPI_SUCCESS;
}

int PMPI_Info_set(MPI_Info info, const char *key, const char *value)
{
    struct info *self;
    int error = get_with_key(info, key, &self);
    if (!error && (!value || strlen(value) > MPI_MAX_INFO_VAL))
        error = OM_FAIL(MPI_ERR_INFO_VALUE, "a value has 0 to %d characters", MPI_MAX_INFO_VAL);
    if (!error) {
        om_lock();
        error = set(self, key, value);
        om_unlock();
    }
    return om_raise(MPI_COMM_NULL, __func__, error);
}

int PMPI_Info_delete(MPI_Info info, const char *key)
{
    struct info *self;
    int error = get_with_key(info, key, &self);
    if (error)
        return om_raise(MPI_COMM_NULL, __func__, error);
    om_lock();
    int i = find(self, key);
    if (i < self->count) {
        free(self->entries[i]);
        self->count--;
        memmove(&self->entries[i], &self->entries[i + 1],
                (size_t)(self->count - i) * sizeof(char *));
    } else {
        error = OM_FAIL(MPI_ERR_INFO_NOKEY, "the info object has no key \"%s\"", key);
    }
    om_unlock();
    return om_raise(MPI_COMM_NULL, __func__, error);
}

/* If the key is there, copies what fits and sets *length to the whole length plus `extra`. */
static int read_value(MPI_Info info, const char *key, int64_t capacity, char *value, int *length,
                      int extra, int *flag)
{
    struct info *self;
    int error = get_with_key(info, key, &self);
    if (error || (error = OM_CHECK_POINTER(flag)) || (error = OM_CHECK_POINTER(length)) ||
        (capacity && (error = OM_CHECK_POINTER(value))))
        return error;
    if (capacity < 0)
        return OM_FAIL(MPI_ERR_ARG, "the length of the value's buffer is negative");
    om_lock();
    int i = find(self, key);
    *flag = i < self->count;
    if (*flag)
        *length = (int)strlen(value_of(self->entries[i])) + extra;
    if (*flag && capacity)
        om_copy_text(value, (size_t)capacity, value_of(self->entries[i]));
    om_unlock();
    return 0;
}

int PMPI_Info_get_string(MPI_Info info, const char *key, int *buflen, char *value, int *flag)
{
    return om_raise(MPI_COMM_NULL, __func__,
                    read_value(info, key, buflen ? *buflen : 0, value, buflen, 1, flag));
}

int PMPI_Info_get(MPI_Info info, const char *key, int valuelen, char *value, int *flag)
{
    int64_t capacity = valuelen < 0 ? -1 : (int64_t)valuelen + 1;
    return om_raise(MPI_COMM_NULL, __func__,
                    read_value(info, key, capacity, value, &valuelen, 0, flag));
}

int PMPI_Info_get_valuelen(MPI_Info info, const char *key, int *valuelen, int *flag)
{
    return om_raise(MPI_COMM_NULL, __func__, read_value(info, key, 0, NULL, valuelen, 0, flag));
}

int PMPI_Info_get_nkeys(MPI_Info info, int *nkeys)
{
    struct info *self;
    int error = get(info, &self);
    if (!error) {
        om_lock();
        error = om_output(OM_OUTPUT(nkeys), self->count);
        om_unlock();
    }
    return om_raise(MPI_COMM_NULL, __func__, error);
}

int PMPI_Info_get_nthkey(MPI_Info info, int n, char *key)
{
    struct info *self;
    int error = get(info, &self);
    if (error || (error = OM_CHECK_POINTER(key)))
        return om_raise(MPI_COMM_NULL, __func__, error);
    om_lock();
    if (n >= 0 && n < self->count)
        om_copy_text(key, MPI_MAX_INFO_KEY, self->entries[n]);
    else
        error = OM_FAIL(MPI_ERR_ARG, "there is no key %d among %d", n, self->count);
    om_unlock();
    return om_raise(MPI_COMM_NULL, __func__, error);
}
