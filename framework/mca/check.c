/* Settings that no parameter has taken: are they of something not in use, or misspelt? */
#include "mca/internal.h"

#include <stdio.h>
#include <string.h>

struct check {
    const struct onward_framework_spec *const *given;
    const char *only; /* a framework's name, or NULL for every setting */
    bool warn;
    char bad_value[OW_ERROR_MAX];
};

static bool is_suspect(const struct check *check, const struct ow_setting *setting)
{
    if (setting->known || !(setting->strict || check->warn))
        return false;
    /* Open MPI's are left for the check of every setting, so that they share one line. */
    return check->only ? ow_name_under(setting->name, check->only) &&
                             ow_open_mpi_origin(setting) == OW_NOT_OPEN_MPI
                       : !setting->waits;
}

static struct ow_setting *next_suspect(const struct check *check, struct ow_setting *setting)
{
    do
        setting = ow_setting_next(setting);
    while (setting && !is_suspect(check, setting));
    return setting;
}

/* The next suspect that is named <first>_<second>_... */
static struct ow_setting *next_under(const struct check *check, const char *first,
                                     const char *second, struct ow_setting *setting)
{
    do
        setting = next_suspect(check, setting);
    while (setting && !(ow_name_under(setting->name, first) && setting->name[strlen(first)] &&
                        (!second || ow_name_under(setting->name + strlen(first) + 1, second))));
    return setting;
}

static bool has_suspects(const char *prefix, void *check)
{
    return next_under(check, prefix, NULL, NULL) != NULL;
}

static void defer_undeclared(const struct onward_framework_spec *spec, void *argument)
{
    const struct check *check = argument;
    if (!ow_framework_declared(check->given, spec->name))
        for (struct ow_setting *s = NULL; (s = next_under(check, spec->name, "base", s));)
            s->waits = true;
}

/* Nothing can be said about the names of a component that does not load. */
static void excuse_broken(const struct onward_component_info *info, void *check)
{
    if (info->problem)
        for (struct ow_setting *s = NULL; (s = next_under(check, info->framework, info->name, s));)
            s->known = true;
}

static void recognise(const struct onward_param_info *param, void *argument)
{
    struct check *check = argument;
    for (struct ow_setting *s = NULL; (s = next_suspect(check, s));) {
        if (strcmp(s->name, param->name) == 0 && param->problem)
            snprintf(check->bad_value, sizeof check->bad_value, "%s", param->problem);
        else if (strcmp(s->name, param->name) == 0)
            s->known = true;
    }
}

static void compare(const struct onward_param_info *param, void *check)
{
    for (struct ow_setting *s = NULL; (s = next_suspect(check, s));) {
        size_t distance = ow_name_distance(s->name, param->name);
        if (!*s->nearest || distance < s->distance) {
            s->distance = distance;
            snprintf(s->nearest, sizeof s->nearest, "%s", param->name);
        }
    }
}

static void excuse_open_mpi(const struct check *check)
{
    char unmet[OW_ERROR_MAX / 2] = "";
    for (struct ow_setting *s = NULL; (s = next_suspect(check, s));) {
        enum ow_origin origin = ow_open_mpi_origin(s);
        s->known = origin != OW_NOT_OPEN_MPI;
        if (origin == OW_OPEN_MPI_UNMET)
            ow_text_append(unmet, sizeof unmet, ", ", s->name);
    }
    if (*unmet && check->warn)
        onward_log("these settings of Open MPI's have no effect here: %s", unmet);
}

static int complain(struct ow_setting *setting)
{
    int status = onward_fail(ONWARD_ERR_PARAM,
                             "unknown parameter \"%.200s\", from the %s; the nearest is %s, and "
                             "`onward-info --all` lists them all",
                             setting->name, setting->source, setting->nearest);
    if (setting->strict)
        return status;
    onward_log("warning: %s", onward_last_error());
    setting->known = true;
    return ONWARD_OK;
}

static int check_names(struct check *check)
{
    if (!next_suspect(check, NULL))
        return ONWARD_OK;
    /* Only the components that a suspect names are loaded, unless a hint is needed. */
    const struct onward_inspector named = {
        .framework = defer_undeclared,
        .component = excuse_broken,
        .param = recognise,
        .argument = check,
    };
    int status = ow_inspect(check->given, &named, has_suspects);
    if (!status && *check->bad_value)
        return onward_fail(ONWARD_ERR_PARAM, "%s", check->bad_value);
    excuse_open_mpi(check);
    const struct onward_inspector all = {.param = compare, .argument = check};
    if (!status && next_suspect(check, NULL))
        status = ow_inspect(check->given, &all, NULL);
    for (struct ow_setting *s = NULL; !status && (s = next_suspect(check, s));)
        status = complain(s);
    return status;
}

int ow_params_check_names(const struct onward_framework_spec *const *builtin, bool warn)
{
    struct check check = {.given = builtin, .warn = warn};
    ow_mca_lock();
    int status = ow_settings_hold();
    if (!status) {
        status = check_names(&check);
        ow_settings_release();
    }
    ow_mca_unlock();
    return status;
}

int onward_params_check(const struct onward_framework_spec *const *frameworks)
{
    return ow_params_check_names(frameworks, true);
}

int ow_check_names_under(const char *framework)
{
    return check_names(&(struct check){.only = framework, .warn = ow_speaks_for_job()});
}
