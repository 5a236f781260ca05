/* Finding component files, and loading one. */
#include "mca/internal.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *component_path;
static char installed[PATH_MAX];

const struct onward_framework_spec ow_mca_framework = {
    .name = "mca",
    .help = "Parameter files and the loading of components",
    .params =
        (const struct onward_param[]){
            {"component_path", ONWARD_PARAM_STRING, &component_path, "", .level = 2,
             .help = "Folders, with colons between them, to search for components before "
                     "~/.onward/components and the installed ones"},
            {0},
        },
    .no_components = true,
};

/* Runs on loading: the library's name may be relative to a directory that the program leaves. */
__attribute__((constructor)) static void locate_library(void)
{
    Dl_info library;
    if (dladdr(installed, &library) && realpath(library.dli_fname, installed))
        *strrchr(installed, '/') = '\0';
}

/* Takes a file named mca_<framework>_<name>.so, and ignores any other. */
static int add_module(const char *folder, const char *file, struct onward_list *modules)
{
    char framework[NAME_MAX + 1], name[NAME_MAX + 1];
    int end = 0;
    if (sscanf(file, "mca_%255[a-zA-Z0-9]_%255[a-zA-Z0-9_].so%n", framework, name, &end) != 2 ||
        !end || file[end])
        return ONWARD_OK;
    struct ow_module *module = calloc(1, sizeof *module + strlen(folder) + 3 * strlen(file));
    if (!module)
        return onward_fail_errno("cannot list the components in %s", folder);
    char *text = (char *)(module + 1);
    module->framework = text;
    module->prefix = text = stpcpy(text, framework) + 1;
    module->name = text + strlen(framework) + 1;
    module->path = text += sprintf(text, "%s_%s", framework, name) + 1;
    sprintf(text, "%s/%s", folder, file);

    struct onward_list *next = modules->next;
    for (; next != modules; next = next->next) {
        const struct ow_module *other = ONWARD_CONTAINER(next, struct ow_module, link);
        int order = strcmp(other->prefix, module->prefix);
        if (order > 0)
            break;
        if (order == 0 && !module->hidden_by)
            module->hidden_by = other->path;
    }
    onward_list_append(next, &module->link);
    return ONWARD_OK;
}

static int scan(const char *start, const char *rest, bool named,
                const struct onward_inspector *inspector, struct onward_list *modules)
{
    char path[PATH_MAX + 1];
    snprintf(path, sizeof path, "%s%s", start, rest); /* if cut, still too long to open */
    DIR *folder = opendir(path);
    if (!folder && (errno == ENOMEM || errno == EMFILE || errno == ENFILE))
        return onward_fail_errno("cannot list the components in %s", path);
    struct onward_place_info place = {path, true, named, folder ? NULL : strerror(errno)};
    if (inspector->place)
        inspector->place(&place, inspector->argument);
    if (!folder)
        return ONWARD_OK;
    int status = ONWARD_OK;
    for (const struct dirent *entry; !status && (entry = readdir(folder));)
        status = add_module(path, entry->d_name, modules);
    closedir(folder);
    return status;
}

int ow_modules_find(const struct onward_inspector *inspector, struct onward_list *modules)
{
    const struct ow_setting *setting = ow_setting_find(OW_COMPONENT_PATH);
    const char *home = ow_home();
    char **folders = ow_list_split(setting ? setting->value : "", ":");
    if (!folders)
        return onward_fail_errno("cannot read " OW_COMPONENT_PATH);
    int status = ONWARD_OK;
    for (char **folder = folders; setting && !status && *folder; folder++) {
        if (home && strncmp(*folder, "~/", 2) == 0)
            status = scan(home, *folder + 1, true, inspector, modules);
        else if (**folder == '/' || **folder == '~' || strncmp(setting->source, "file", 4) != 0)
            status = scan(*folder, "", true, inspector, modules);
        else /* it would load code from wherever a job happened to start */
            status = onward_fail(ONWARD_ERR_PARAM,
                                 "%s, from the %s, has the relative folder \"%s\"; in a file, "
                                 "begin each with / or ~/",
                                 setting->name, setting->source, *folder);
    }
    free(folders);
    if (!status && home)
        status = scan(home, "/.onward/components", false, inspector, modules);
    return status ? status : scan(installed, "/onward", false, inspector, modules);
}

static void unload(struct ow_module *module)
{
    if (module->handle) {
        lt_dlclose(module->handle);
        lt_dlexit();
    }
    module->handle = NULL;
    module->component = NULL;
}

void ow_modules_free(struct onward_list *modules)
{
    while (!onward_list_empty(modules)) {
        struct ow_module *module =
            ONWARD_CONTAINER(onward_list_pop(modules), struct ow_module, link);
        unload(module);
        free(module);
    }
}

static int open_library(struct ow_module *module)
{
    int fd = open(module->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0 && (errno == ENOMEM || errno == EMFILE || errno == ENFILE))
        return onward_fail_errno("cannot load %s", module->path);
    if (fd < 0)
        return onward_fail(ONWARD_ERR_NOT_FOUND, "%s", strerror(errno));
    const char *flaw = ow_elf_flaw(fd);
    close(fd);
    if (flaw)
        return onward_fail(ONWARD_ERR_NOT_FOUND, "%s", flaw);

    /* libltdl binds lazily, so that a missing symbol would end the process in mid-run, and it says
     * "file not found" whatever went wrong. Hence the dynamic linker is asked first. */
    errno = 0;
    void *probe = dlopen(module->path, RTLD_NOW | RTLD_LOCAL);
    if (!probe) {
        bool starved = errno == ENOMEM; /* which its text often leaves out */
        const char *reason = dlerror();
        return starved || strstr(reason, strerror(ENOMEM))
                   ? onward_fail(ONWARD_ERR_MEMORY, "cannot load %s: out of memory", module->path)
                   : onward_fail(ONWARD_ERR_NOT_FOUND, "%s", reason);
    }
    if (lt_dlinit() == 0)
        module->handle = lt_dlopen(module->path);
    dlclose(probe);
    if (module->handle)
        return ONWARD_OK;
    lt_dlexit();
    return onward_fail(ONWARD_ERR_MEMORY, "cannot load %s: out of memory", module->path);
}

/* An entry beyond the table's own size counts as unset. */
static bool has_entry(const void *ops, size_t size, size_t offset)
{
    void (*entry)(void) = NULL;
    if (ops && offset + sizeof entry <= size)
        memcpy(&entry, (const char *)ops + offset, sizeof entry);
    return entry;
}

static int check_operations(const void *ops, const struct onward_framework_spec *spec)
{
    const struct onward_operation *required = spec->size ? spec->required : NULL;
    size_t size = ops && (spec->ops_size || required) ? *(const size_t *)ops : 0;
    if (size < spec->ops_size)
        return onward_fail(ONWARD_ERR_NOT_FOUND,
                           "its table of operations gives its size as %zu bytes, and %zu are "
                           "needed; set .ops and its .size, and build it again",
                           size, spec->ops_size);
    for (; required && required->name; required++)
        if (!has_entry(ops, size, required->offset) &&
            (!required->with || has_entry(ops, size, required->with)))
            return onward_fail(ONWARD_ERR_NOT_FOUND,
                               "its table of operations lacks .%s, which the %s framework "
                               "requires; set it, and build it again",
                               required->name, spec->name);
    return ONWARD_OK;
}

static int take_component(struct ow_module *module, const struct onward_framework_spec *spec)
{
    char symbol[NAME_MAX + 16];
    snprintf(symbol, sizeof symbol, "mca_%s_component", module->prefix);
    const struct onward_component *component = lt_dlsym(module->handle, symbol);
    if (!component)
        return onward_fail(ONWARD_ERR_NOT_FOUND,
                           "it lacks the symbol %s; define it with ONWARD_COMPONENT(%s, %s)",
                           symbol, module->framework, module->name);
    if (component->abi != ONWARD_COMPONENT_ABI)
        return onward_fail(ONWARD_ERR_NOT_FOUND,
                           "it has ABI version %u, and this library has %d; build it again",
                           component->abi, ONWARD_COMPONENT_ABI);
    if (!component->framework || strcmp(component->framework, module->framework) != 0 ||
        !component->name || strcmp(component->name, module->name) != 0)
        return onward_fail(ONWARD_ERR_NOT_FOUND,
                           "its struct must have .framework = \"%s\" and .name = \"%s\"",
                           module->framework, module->name);
    int status = check_operations(component->ops, spec);
    if (status)
        return status;
    const char *flawed = ow_params_flaw(component->params);
    if (flawed)
        return onward_fail(ONWARD_ERR_NOT_FOUND, OW_FLAWED_ROW, flawed);
    module->component = component;
    return ONWARD_OK;
}

int ow_module_load(struct ow_module *module, const struct onward_framework_spec *spec)
{
    int status = open_library(module);
    if (!status)
        status = take_component(module, spec);
    if (status)
        unload(module);
    return status;
}
