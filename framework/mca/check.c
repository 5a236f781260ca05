/* Settings that no parameter has taken: are they of something not in use, or misspelt? */
#include "mca/internal.h"
#include "mca/mca.h"

#include <stdio.h>
#include <string.h>

struct check {
    const struct onward_framework_spec *const *given;
    bool warn;
    char bad_value[OW_ERROR_MAX];
};

static struct ow_setting *next_suspect(const struct check *check, struct ow_setting *setting)
{
    do
        setting = ow_setting_next(setting);
    while (setting && (setting->known || setting->waits || !(setting->strict || check->warn)));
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

static void compare(struct ow_setting *setting, const char *real)
{
    size_t distance = ow_name_distance(setting->name, real);
    if (!*setting->nearest || distance < setting->distance) {
        setting->distance = distance;
        snprintf(setting->nearest, sizeof setting->nearest, "%s", real);
    }
}

static void compare_all(const struct onward_param_info *param, void *check)
{
    for (struct ow_setting *s = NULL; (s = next_suspect(check, s));)
        compare(s, param->name);
}

static int complain(struct ow_setting *setting, bool warn)
{
    int status = onward_fail(ONWARD_ERR_PARAM,
                             "unknown parameter \"%.200s\", from the %s; the nearest is %s, and "
                             "`onward-info --all` lists them all",
                             setting->name, setting->source, setting->nearest);
    if (setting->strict)
        return status;
    if (warn)
        onward_log("warning: %s", onward_last_error());
    setting->known = true;
    return ONWARD_OK;
}

static void warn_of_folder(const struct onward_place_info *place, void *argument)
{
    const struct ow_setting *setting = ow_setting_find(OW_COMPONENT_PATH);
    if (((const struct check *)argument)->warn && place->folder && place->problem && setting &&
        strstr(setting->value, place->path))
        onward_log("warning: %s, from the %s, has %s: %s", setting->name, setting->source,
                   place->path, place->problem);
}

static int check_names(struct check *check)
{
    if (!next_suspect(check, NULL) && !(check->warn && ow_setting_find(OW_COMPONENT_PATH)))
        return ONWARD_OK;
    /* Only the components that a suspect names are loaded, unless a hint is needed. */
    const struct onward_inspector named = {
        .place = warn_of_folder,
        .framework = defer_undeclared,
        .component = excuse_broken,
        .param = recognise,
        .argument = check,
    };
    int status = ow_inspect(check->given, &named, has_suspects);
    if (!status && *check->bad_value)
        return onward_fail(ONWARD_ERR_PARAM, "%s", check->bad_value);
    const struct onward_inspector all = {.param = compare_all, .argument = check};
    if (!status && next_suspect(check, NULL))
        status = ow_inspect(check->given, &all, NULL);
    for (struct ow_setting *s = NULL; !status && (s = next_suspect(check, s));)
        status = complain(s, true);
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

static int compare_one(const struct ow_param *param, void *setting)
{
    compare(setting, param->name);
    return ONWARD_OK;
}

int ow_check_late_names(const struct onward_framework_spec *spec)
{
    int status = ONWARD_OK;
    for (struct ow_setting *s = NULL; !status && (s = ow_setting_next(s));) {
        if (s->waits && !s->known && ow_name_under(s->name, spec->name)) {
            struct ow_implicit unused;
            ow_params_each(spec, NULL, &unused, compare_one, s);
            status = complain(s, ow_speaks_for_job());
        }
    }
    return status;
}
