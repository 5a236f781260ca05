/* What the files of the mca layer share. All of it is used with the layer's lock held. */
#ifndef OW_MCA_INTERNAL_H
#define OW_MCA_INTERNAL_H

#include "mca/mca.h"
#include "mca/text.h"
#include "util/util.h"

#include <ltdl.h>
#include <onward/inspect.h>

/* settings.c: what each source says. */

struct ow_setting {
    struct onward_list link;
    const char *name, *value, *source;
    bool strict; /* from the command line or the program, where an unknown name is an error */
    bool known;  /* a parameter has taken it, or the user has been told that none does */
    bool waits;  /* it cannot be checked until its framework opens */
    /* The real name that is most like it. */
    size_t distance;
    char nearest[OW_NAME_MAX];
};

/* The lock is recursive, since a component may open a framework of its own. */
void ow_mca_lock(void);
void ow_mca_unlock(void);

/* The first holder reads the files and the environment, and the last forgets them. */
int ow_settings_hold(void);
void ow_settings_release(void);

/* The setting of this name that wins, or NULL. */
struct ow_setting *ow_setting_find(const char *name);

/* Goes through the settings, from NULL to NULL. */
struct ow_setting *ow_setting_next(const struct ow_setting *previous);

void ow_settings_each_file(const struct onward_inspector *inspector);

/* $HOME, or NULL if that cannot be used. */
const char *ow_home(void);

/* params.c: tables of parameters, with the rows that everything has. */

struct ow_param {
    const char *framework, *component, *name;
    const struct onward_param *row;
};

/* The values of those rows. */
struct ow_implicit {
    const char *selection;
    int64_t verbose, priority;
};

typedef int ow_param_visitor(const struct ow_param *param, void *argument);

/* Visits the parameters of a component or, given NULL, the framework's own, until one fails. */
int ow_params_each(const struct onward_framework_spec *spec,
                   const struct onward_component *component, struct ow_implicit *implicit,
                   ow_param_visitor *visit, void *argument);

/* Finds and checks a value, and stores nothing. *text is written on failure too. */
int ow_param_read(const struct ow_param *param, const char **text, int64_t *number);

/* Stores those parameters' values. Lists are added to `owned`. */
int ow_params_bind(const struct onward_framework_spec *spec,
                   const struct onward_component *component, struct ow_implicit *implicit,
                   struct onward_list *owned);
void ow_params_free(struct onward_list *owned);

/* The name of the first row that lacks a plain name, a type, a place or its choices; or NULL. */
const char *ow_params_flaw(const struct onward_param *row);
#define OW_FLAWED_ROW "its parameter \"%s\" lacks a plain name, a type, a .value or its .choices"

/* Whether `name` is `prefix`, alone or followed by an underscore. */
bool ow_name_under(const char *name, const char *prefix);

/* loader.c: component files. */

#define OW_COMPONENT_PATH "mca_base_component_path"

extern const struct onward_framework_spec ow_mca_framework;

struct ow_module {
    struct onward_list link;
    const char *framework, *name, *path;
    const char *prefix; /* <framework>_<name> */
    const char *hidden_by;
    const struct onward_component *component;
    lt_dlhandle handle;
};

/* Lists the files on the path, in order of name, and tells `inspector` each folder. The caller
 * frees the list even on failure. */
int ow_modules_find(const struct onward_inspector *inspector, struct onward_list *modules);
void ow_modules_free(struct onward_list *modules);

/* ONWARD_ERR_NOT_FOUND, with the reason, if the file is no usable component. */
int ow_module_load(struct ow_module *module, const struct onward_framework_spec *spec);

/* open_mpi.c: Open MPI's settings. */

/* A variable of Open MPI's that does not carry over keeps this prefix in its setting's name. */
#define OW_OPEN_MPI_PREFIX "OMPI_MCA_"

/* Whether the parameter means the same here. */
bool ow_open_mpi_carries(const char *name);

/* Our name for one of its components, or "" if we have none like it. NULL if it has no such. */
const char *ow_open_mpi_component(const char *framework, const char *name);

/* For a setting that names no parameter of ours. One that is met needs no word to the user. */
enum ow_origin { OW_NOT_OPEN_MPI, OW_OPEN_MPI_MET, OW_OPEN_MPI_UNMET };
enum ow_origin ow_open_mpi_origin(const struct ow_setting *setting);

/* elf.c */

/* Why the dynamic linker must not be given this file, or NULL. */
const char *ow_elf_flaw(int fd);

/* framework.c */

static inline bool ow_takes_only_named(const struct onward_framework_spec *spec)
{
    return spec->size > offsetof(struct onward_framework_spec, only_named) && spec->only_named;
}

/* The nth open framework, or NULL. */
const struct onward_framework_spec *ow_framework_nth(size_t n);

/* inspect.c */

/* onward_inspect(), with settings held, loading only what wanted() accepts; NULL accepts all. */
int ow_inspect(const struct onward_framework_spec *const *frameworks,
               const struct onward_inspector *inspector, bool (*wanted)(const char *, void *));

/* Whether the framework's table is at hand: it is mca, or among `given`, or open. */
bool ow_framework_declared(const struct onward_framework_spec *const *given, const char *name);

/* check.c */

/* Checks the settings that bear the name of an open framework. A program may open one after it has
 * joined a job, or join none. */
int ow_check_names_under(const char *framework);

#endif
