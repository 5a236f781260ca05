/* The sources of parameters, read from the lowest precedence to the highest. */
#include "mca/internal.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

enum { SETTINGS_PER_FILE_MAX = 1000 };

struct file {
    struct onward_list link;
    struct onward_list settings; /* while it is being read */
    int count, error;
    char path[];
};

/* Each list has one setting for a name: the one that wins. The program's outlive the others. */
static struct onward_list from_outside = {&from_outside, &from_outside};
static struct onward_list from_program = {&from_program, &from_program};
static struct onward_list files = {&files, &files};
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local int lock_depth;
static int holders;

void ow_mca_lock(void)
{
    if (lock_depth++ == 0)
        pthread_mutex_lock(&lock);
}

void ow_mca_unlock(void)
{
    if (--lock_depth == 0)
        pthread_mutex_unlock(&lock);
}

const char *ow_home(void)
{
    const char *home = secure_getenv("HOME");
    return home && *home == '/' ? home : NULL;
}

/* Frameworks open before wire-up, so only the launcher's variables can tell. */
bool ow_speaks_for_job(void)
{
    static const char *const variables[] = {"ONWARD_RANK", "PMIX_RANK", "PMI_RANK", "PMI_ID"};
    const char *rank = NULL;
    for (size_t i = 0; !rank && i < sizeof variables / sizeof *variables; i++)
        rank = getenv(variables[i]);
    return !rank || strcmp(rank, "0") == 0;
}

static struct ow_setting *find(struct onward_list *list, const char *name)
{
    ONWARD_LIST_EACH (node, list) {
        struct ow_setting *setting = ONWARD_CONTAINER(node, struct ow_setting, link);
        if (strcmp(setting->name, name) == 0)
            return setting;
    }
    return NULL;
}

struct ow_setting *ow_setting_find(const char *name)
{
    struct ow_setting *setting = find(&from_program, name);
    return setting ? setting : find(&from_outside, name);
}

struct ow_setting *ow_setting_next(const struct ow_setting *previous)
{
    struct onward_list *node = previous ? previous->link.next : from_program.next;
    if (node == &from_program)
        node = from_outside.next;
    return node == &from_outside ? NULL : ONWARD_CONTAINER(node, struct ow_setting, link);
}

static void drop(struct onward_list *list, const char *name)
{
    struct ow_setting *setting = find(list, name);
    if (setting)
        onward_list_remove(&setting->link);
    free(setting);
}

static int add(struct onward_list *list, const char *name, size_t name_length, const char *value,
               const char *source, bool strict)
{
    struct ow_setting *setting =
        calloc(1, sizeof *setting + name_length + strlen(value) + strlen(source) + 3);
    if (!setting)
        return onward_fail_errno("cannot keep the parameter %.*s", (int)name_length, name);
    char *text = (char *)(setting + 1);
    setting->name = memcpy(text, name, name_length);
    setting->value = text += name_length + 1;
    setting->source = text = stpcpy(text, value) + 1;
    stpcpy(text, source);
    setting->strict = strict;
    drop(list, setting->name);
    onward_list_append(list, &setting->link);
    return ONWARD_OK;
}

/* For structs that begin with their link. */
static void free_all(struct onward_list *list)
{
    while (!onward_list_empty(list))
        free(onward_list_pop(list));
}

static int found_in_file(const char *name, const char *value, int line, void *argument)
{
    struct file *file = argument;
    const struct ow_setting *earlier = find(&file->settings, name);
    if (earlier && strcmp(earlier->value, value) != 0)
        return onward_fail(ONWARD_ERR_PARAM, "%s:%d: %s has another value in %s; keep one",
                           file->path, line, name, earlier->source);
    if (++file->count > SETTINGS_PER_FILE_MAX)
        return onward_fail(ONWARD_ERR_PARAM, "%s:%d: a file may hold at most %d settings",
                           file->path, line, SETTINGS_PER_FILE_MAX);
    char source[PATH_MAX + 32];
    snprintf(source, sizeof source, "file (%s:%d)", file->path, line);
    return add(&file->settings, name, strlen(name), value, source, false);
}

static int parse_stream(struct file *file, FILE *stream)
{
    struct stat about;
    if (fstat(fileno(stream), &about) == 0 && (S_ISFIFO(about.st_mode) || S_ISDIR(about.st_mode)))
        return onward_fail(ONWARD_ERR_PARAM, "%s is a %s; parameters must be in an ordinary file",
                           file->path, S_ISDIR(about.st_mode) ? "folder" : "pipe");
    char *bytes = malloc(OW_FILE_MAX + 1);
    size_t length = bytes ? fread(bytes, 1, OW_FILE_MAX + 1, stream) : 0;
    int status = !bytes || ferror(stream)
                     ? onward_fail_errno("cannot read the parameter file %s", file->path)
                     : ow_file_parse(file->path, bytes, length, found_in_file, file);
    free(bytes);
    return status;
}

static int read_file(const char *start, const char *rest, bool required)
{
    struct file *file = calloc(1, sizeof *file + strlen(start) + strlen(rest) + 1);
    if (!file)
        return onward_fail_errno("cannot read the parameter file %s%s", start, rest);
    stpcpy(stpcpy(file->path, start), rest);
    onward_list_init(&file->settings);
    onward_list_append(&files, &file->link);

    int fd = open(file->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    FILE *stream = fd < 0 ? NULL : fdopen(fd, "r");
    if (!stream) {
        int error = file->error = errno;
        /* A home that is closed to this user, as after su, shows no file at all. */
        bool absent = error == ENOENT || error == ENOTDIR ||
                      (error == EACCES && faccessat(AT_FDCWD, file->path, F_OK, AT_EACCESS) != 0);
        if (fd >= 0)
            close(fd);
        if (absent && !required)
            return ONWARD_OK;
        errno = error;
        int status = onward_fail_errno("cannot read the parameter file %s", file->path);
        return error == ENOMEM || error == EMFILE ? status : ONWARD_ERR_PARAM;
    }
    int status = parse_stream(file, stream);
    fclose(stream);
    while (!onward_list_empty(&file->settings)) {
        struct onward_list *node = onward_list_pop(&file->settings);
        drop(&from_outside, ONWARD_CONTAINER(node, struct ow_setting, link)->name);
        onward_list_append(&from_outside, node);
    }
    return status;
}

static int read_environment(const char *prefix, const char *source, bool strict)
{
    int status = ONWARD_OK;
    size_t skip = strlen(prefix);
    if (getauxval(AT_SECURE)) /* set-user-ID: the environment is someone else's */
        return ONWARD_OK;
    for (char **entry = environ; !status && entry && *entry; entry++) {
        const char *equals = strncmp(*entry, prefix, skip) == 0 ? strchr(*entry, '=') : NULL;
        if (equals)
            status = add(&from_outside, *entry + skip, (size_t)(equals - *entry) - skip, equals + 1,
                         source, strict);
    }
    return status;
}

static int read_open_mpi_environment(void)
{
    int status = ONWARD_OK;
    size_t skip = strlen(OW_OPEN_MPI_PREFIX);
    for (char **entry = getauxval(AT_SECURE) ? NULL : environ; !status && entry && *entry;
         entry++) {
        const char *equals = strchr(*entry, '=');
        if (!equals || strncmp(*entry, OW_OPEN_MPI_PREFIX, skip) != 0)
            continue;
        char variable[OW_NAME_MAX], source[OW_NAME_MAX + 16];
        snprintf(variable, sizeof variable, "%.*s", (int)(equals - *entry), *entry);
        snprintf(source, sizeof source, "environment (%s)", variable);
        const char *name = ow_open_mpi_carries(variable + skip) ? variable + skip : variable;
        status = add(&from_outside, name, strlen(name), equals + 1, source, false);
    }
    return status;
}

static int read_sources(void)
{
    int status = read_open_mpi_environment();
    if (!status)
        status = read_file(ONWARD_SYSCONFDIR, "/onward-mca-params.conf", false);
    const char *home = ow_home();
    if (!status && home)
        status = read_file(home, "/.onward/mca-params.conf", false);
    for (int n = 0; !status; n++) {
        char variable[32];
        snprintf(variable, sizeof variable, "ONWARD_TUNE_%d", n);
        const char *path = secure_getenv(variable);
        if (!path)
            break;
        status = read_file(path, "", true);
    }
    if (!status)
        status = read_environment(OW_ENVIRONMENT_PREFIX, "environment", false);
    return status ? status : read_environment("ONWARD_CLI_", "command line", true);
}

int ow_settings_hold(void)
{
    int status = holders++ == 0 ? read_sources() : ONWARD_OK;
    if (status)
        ow_settings_release();
    return status;
}

void ow_settings_release(void)
{
    if (--holders > 0)
        return;
    free_all(&from_outside);
    free_all(&files);
}

void ow_settings_each_file(const struct onward_inspector *inspector)
{
    ONWARD_LIST_EACH (node, &files) {
        const struct file *file = ONWARD_CONTAINER(node, struct file, link);
        struct onward_place_info place = {
            .path = file->path,
            .problem = file->error ? strerror(file->error) : NULL,
        };
        inspector->place(&place, inspector->argument);
    }
}

static int set(const char *name, const char *value)
{
    const struct onward_framework_spec *spec;
    for (size_t n = 0; (spec = ow_framework_nth(n)); n++)
        if (ow_name_under(name, spec->name))
            return onward_fail(ONWARD_ERR_STATE,
                               "too late to set %s: the %s framework has read its parameters; set "
                               "it before the first call that uses them",
                               name, spec->name);
    if (value)
        return add(&from_program, name, strlen(name), value, "program", true);
    drop(&from_program, name);
    return ONWARD_OK;
}

int onward_param_set(const char *name, const char *value)
{
    if (!name || !*name)
        return onward_fail(ONWARD_ERR_ARGUMENT, "onward_param_set needs a parameter's name");
    ow_mca_lock();
    int status = set(name, value);
    ow_mca_unlock();
    return status;
}

int onward_param_get(const char *name, char **text)
{
    ow_mca_lock();
    int status = ow_settings_hold();
    if (!status) {
        const struct ow_setting *setting = ow_setting_find(name);
        char *copy = setting ? strdup(setting->value) : NULL;
        if (setting && !copy)
            status = onward_fail_errno("cannot read the parameter %s", name);
        else
            *text = copy;
        ow_settings_release();
    }
    ow_mca_unlock();
    return status;
}
