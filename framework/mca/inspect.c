/* A walk over every place, framework, component and parameter. */
#include "mca/internal.h"

#include <stdio.h>
#include <string.h>

struct walk {
    const struct onward_framework_spec *const *given;
    const struct onward_inspector *inspector;
    bool (*wanted)(const char *prefix, void *argument);
    struct onward_list modules;
};

static int report_param(const struct ow_param *param, void *argument)
{
    const struct onward_inspector *inspector = ((const struct walk *)argument)->inspector;
    const struct ow_setting *setting = ow_setting_find(param->name);
    char allowed[OW_WORDS_MAX], value[OW_WORDS_MAX], problem[OW_ERROR_MAX];
    struct onward_param_info info = {
        .framework = param->framework,
        .component = param->component,
        .name = param->name,
        .row = param->row,
        .allowed = allowed,
        .source = setting ? setting->source : "default",
    };
    ow_value_allowed(param->row, allowed);
    if (ow_param_read(param, &info.value, &info.number) != ONWARD_OK) {
        snprintf(problem, sizeof problem, "%s", onward_last_error());
        info.problem = problem;
    } else if (param->row->type < ONWARD_PARAM_STRING) {
        ow_value_format(param->row, info.number, value);
        info.value = value;
    }
    if (inspector->param)
        inspector->param(&info, inspector->argument);
    return ONWARD_OK;
}

static int report_component(struct walk *walk, const struct onward_framework_spec *spec,
                            struct ow_module *module)
{
    const struct onward_inspector *inspector = walk->inspector;
    if (!inspector->component && !inspector->param)
        return ONWARD_OK;
    if (walk->wanted && !walk->wanted(module->prefix, inspector->argument))
        return ONWARD_OK;
    int status = module->hidden_by ? ONWARD_OK : ow_module_load(module, spec);
    if (status && status != ONWARD_ERR_NOT_FOUND)
        return status;
    char problem[OW_ERROR_MAX];
    snprintf(problem, sizeof problem, "%s", onward_last_error());
    struct onward_component_info info = {
        .framework = module->framework,
        .name = module->name,
        .path = module->path,
        .component = module->component,
        .problem = status ? problem : NULL,
        .hidden_by = module->hidden_by,
    };
    if (inspector->component)
        inspector->component(&info, inspector->argument);
    struct ow_implicit unused;
    return module->component ? ow_params_each(spec, module->component, &unused, report_param, walk)
                             : ONWARD_OK;
}

static int report_framework(struct walk *walk, const struct onward_framework_spec *spec)
{
    if (walk->inspector->framework)
        walk->inspector->framework(spec, walk->inspector->argument);
    struct ow_implicit unused;
    int status = ow_params_each(spec, NULL, &unused, report_param, walk);
    ONWARD_LIST_EACH (node, &walk->modules) {
        struct ow_module *module = ONWARD_CONTAINER(node, struct ow_module, link);
        if (!status && !spec->no_components && strcmp(module->framework, spec->name) == 0)
            status = report_component(walk, spec, module);
    }
    return status;
}

static bool is_given(const struct onward_framework_spec *const *given, const char *name)
{
    for (; given && *given; given++)
        if (strcmp((*given)->name, name) == 0)
            return true;
    return strcmp(name, ow_mca_framework.name) == 0;
}

bool ow_framework_declared(const struct onward_framework_spec *const *given, const char *name)
{
    const struct onward_framework_spec *spec;
    for (size_t n = 0; (spec = ow_framework_nth(n)); n++)
        if (strcmp(spec->name, name) == 0)
            return true;
    return is_given(given, name);
}

static int report_frameworks(struct walk *walk)
{
    const struct onward_framework_spec *spec;
    int status = report_framework(walk, &ow_mca_framework);
    for (size_t n = 0; !status && walk->given && walk->given[n]; n++)
        status = report_framework(walk, walk->given[n]);
    for (size_t n = 0; !status && (spec = ow_framework_nth(n)); n++)
        if (!is_given(walk->given, spec->name))
            status = report_framework(walk, spec);

    /* What remains is known only by its files, which lie together in the list. */
    struct onward_framework_spec foreign = {.name = "", .help = "Declared by another program"};
    ONWARD_LIST_EACH (node, &walk->modules) {
        const char *name = ONWARD_CONTAINER(node, struct ow_module, link)->framework;
        if (!status && strcmp(name, foreign.name) != 0 &&
            !ow_framework_declared(walk->given, name)) {
            foreign.name = name;
            status = report_framework(walk, &foreign);
        }
    }
    return status;
}

int ow_inspect(const struct onward_framework_spec *const *frameworks,
               const struct onward_inspector *inspector, bool (*wanted)(const char *, void *))
{
    struct walk walk = {.given = frameworks, .inspector = inspector, .wanted = wanted};
    onward_list_init(&walk.modules);
    if (inspector->place)
        ow_settings_each_file(inspector);
    int status = ow_modules_find(inspector, &walk.modules);
    if (!status)
        status = report_frameworks(&walk);
    ow_modules_free(&walk.modules);
    return status;
}

int onward_inspect(const struct onward_framework_spec *const *frameworks,
                   const struct onward_inspector *inspector)
{
    ow_mca_lock();
    int status = ow_settings_hold();
    if (!status) {
        status = ow_inspect(frameworks, inspector, NULL);
        ow_settings_release();
    }
    ow_mca_unlock();
    return status;
}
