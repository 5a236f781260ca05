/* Opening a framework: choosing among its components. */
#include "mca/internal.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct onward_framework {
    struct onward_list link;
    const struct onward_framework_spec *spec;
    int users, verbosity;
    struct onward_list modules, owned;
    struct onward_candidate *candidates;
    size_t count;
};

/* The include or exclude list, and what is needed to explain a failure. */
struct selection {
    const struct ow_setting *setting;
    const char **names;
    bool excludes;
    bool first; /* no open framework has searched the path */
    char folders[OW_ERROR_MAX / 2], refusals[OW_ERROR_MAX / 2];
};

static struct onward_list frameworks = {&frameworks, &frameworks};

const struct onward_framework_spec *ow_framework_nth(size_t n)
{
    ONWARD_LIST_EACH (node, &frameworks)
        if (n-- == 0)
            return ONWARD_CONTAINER(node, onward_framework, link)->spec;
    return NULL;
}

static void note_folder(const struct onward_place_info *place, void *argument)
{
    struct selection *selection = argument;
    ow_text_append(selection->folders, sizeof selection->folders, ", ", place->path);
    if (place->named && place->problem && selection->first && ow_speaks_for_job())
        onward_log("warning: " OW_COMPONENT_PATH ", from the %s, has %s: %s",
                   ow_setting_find(OW_COMPONENT_PATH)->source, place->path, place->problem);
}

static void log_place(const struct onward_place_info *place, void *argument)
{
    (void)argument;
    onward_log("mca: %s: %s", place->path, place->problem ? place->problem : "read");
}

static int log_setting(const struct ow_param *param, void *argument)
{
    (void)argument;
    const struct ow_setting *setting = ow_setting_find(param->name);
    if (setting)
        onward_log("%s is \"%s\", from the %s", param->name, setting->value, setting->source);
    return ONWARD_OK;
}

static int bind_params(onward_framework *framework, const struct onward_component *component,
                       struct ow_implicit *implicit)
{
    int status = ow_params_bind(framework->spec, component, implicit, &framework->owned);
    if (!component)
        framework->verbosity = (int)OW_MIN(implicit->verbose, INT32_MAX);
    if (!status && framework->verbosity)
        ow_params_each(framework->spec, component, implicit, log_setting, NULL);
    return status;
}

static bool belongs(const struct ow_module *module, const onward_framework *framework)
{
    return !module->hidden_by && strcmp(module->framework, framework->spec->name) == 0;
}

static bool is_present(const onward_framework *framework, const char *name)
{
    ONWARD_LIST_EACH (node, &framework->modules) {
        const struct ow_module *module = ONWARD_CONTAINER(node, struct ow_module, link);
        if (belongs(module, framework) && strcmp(module->name, name) == 0)
            return true;
    }
    return false;
}

/* Takes Open MPI's names. A list that asks for a component which Onward has nothing like would lose
 * its meaning without it, and so gives way to the usual choice. */
static void translate_list(const onward_framework *framework, struct selection *selection)
{
    const char **kept = selection->names;
    for (const char **name = selection->names; *name; name++) {
        const char *ours = is_present(framework, *name)
                               ? NULL
                               : ow_open_mpi_component(framework->spec->name, *name);
        if (!ours || *ours) {
            *kept++ = ours ? ours : *name;
        } else if (!selection->excludes) {
            if (ow_speaks_for_job())
                onward_log("%s, from the %s, has no effect here, since %s is Open MPI's",
                           selection->setting->name, selection->setting->source, *name);
            kept = selection->names;
            break;
        }
    }
    *kept = NULL;
}

/* A name that is only excluded may be that of a component which this host lacks, so that is treated
 * like an unknown parameter. */
static int check_listed(onward_framework *framework, const struct selection *selection,
                        const char *name)
{
    const struct ow_setting *setting = selection->setting;
    if (strchr(name, '^'))
        return onward_fail(ONWARD_ERR_PARAM,
                           "%s is \"%.200s\", from the %s, but ^ may only come first, where it "
                           "excludes the whole list",
                           setting->name, setting->value, setting->source);
    if (is_present(framework, name))
        return ONWARD_OK;
    char present[OW_WORDS_MAX] = "";
    ONWARD_LIST_EACH (node, &framework->modules) {
        const struct ow_module *module = ONWARD_CONTAINER(node, struct ow_module, link);
        if (belongs(module, framework))
            ow_text_append(present, sizeof present, ", ", module->name);
    }
    int status = onward_fail(ONWARD_ERR_NOT_FOUND,
                             "%s, from the %s, names \"%.200s\", but there is no such component; "
                             "choose from: %s (searched %s)",
                             setting->name, setting->source, name, *present ? present : "none",
                             selection->folders);
    if (!selection->excludes || setting->strict)
        return status;
    if (ow_speaks_for_job())
        onward_log("warning: %s", onward_last_error());
    return ONWARD_OK;
}

static bool listed(const struct selection *selection, const char *name)
{
    for (const char **item = selection->names; *item; item++)
        if (strcmp(*item, name) == 0)
            return true;
    return false;
}

/* The latest error says why the component cannot be had. */
static int refuse(const onward_framework *framework, struct selection *selection,
                  const struct ow_module *module, bool named)
{
    const char *name = framework->spec->name;
    if (module->component)
        onward_fail(ONWARD_OK, "%s is unavailable: %s", module->name, onward_last_error());
    else
        onward_fail(ONWARD_OK, "%s cannot be loaded: %s", module->path, onward_last_error());
    if (named)
        return onward_fail(ONWARD_ERR_NOT_FOUND, "%s, from the %s, asks for %s, but %s", name,
                           selection->setting->source, module->name, onward_last_error());
    ow_text_append(selection->refusals, sizeof selection->refusals, "; ", onward_last_error());
    if (framework->verbosity || (!module->component && ow_speaks_for_job()))
        onward_log("%s: skipped a component: %s", name, onward_last_error());
    return ONWARD_OK;
}

/* Modules come in order of name, which settles ties. */
static void rank_candidate(onward_framework *framework, struct onward_candidate candidate)
{
    size_t at = framework->count++;
    for (; at > 0 && framework->candidates[at - 1].priority < candidate.priority; at--)
        framework->candidates[at] = framework->candidates[at - 1];
    framework->candidates[at] = candidate;
}

static int consider(onward_framework *framework, struct selection *selection,
                    struct ow_module *module)
{
    const struct onward_framework_spec *spec = framework->spec;
    bool in_list = listed(selection, module->name), named = in_list && !selection->excludes;
    if (*selection->names && in_list == selection->excludes &&
        !(spec->always && strcmp(spec->always, module->name) == 0)) {
        if (framework->verbosity)
            onward_log("%s: %s is left out by the %s", spec->name, module->name,
                       selection->setting->source);
        return ONWARD_OK;
    }
    int status = ow_module_load(module, spec);
    if (status)
        return status == ONWARD_ERR_NOT_FOUND ? refuse(framework, selection, module, named)
                                              : status;

    const struct onward_component *component = module->component;
    struct ow_implicit implicit = {0};
    if ((status = bind_params(framework, component, &implicit)))
        return status;
    onward_fail(ONWARD_OK, "%s gave no reason", module->prefix);
    if (component->open && (status = component->open()))
        return status;
    if (component->query && (status = component->query())) {
        if (status == ONWARD_ERR_UNSUPPORTED)
            status = refuse(framework, selection, module, named);
        if (component->close)
            component->close();
        return status;
    }
    rank_candidate(framework, (struct onward_candidate){component, (int)implicit.priority, named});
    if (framework->verbosity)
        onward_log("%s: %s is usable, with priority %d (%s)", spec->name, module->name,
                   (int)implicit.priority, module->path);
    return ONWARD_OK;
}

static int choose(onward_framework *framework, struct selection *selection)
{
    struct onward_inspector inspector = {.place = note_folder, .argument = selection};
    selection->first = true;
    ONWARD_LIST_EACH (node, &frameworks)
        selection->first &= !ONWARD_CONTAINER(node, onward_framework, link)->candidates;
    int status = ow_modules_find(&inspector, &framework->modules);
    if (!status)
        translate_list(framework, selection);
    for (const char **name = selection->names; !status && *name; name++)
        status = check_listed(framework, selection, *name);
    if (status || (selection->excludes && ow_takes_only_named(framework->spec)))
        return status;

    size_t most = 1;
    ONWARD_LIST_EACH (node, &framework->modules)
        most++;
    const char *name = framework->spec->name;
    if (!(framework->candidates = calloc(most, sizeof *framework->candidates)))
        return onward_fail_errno("cannot open the %s framework", name);
    ONWARD_LIST_EACH (node, &framework->modules) {
        struct ow_module *module = ONWARD_CONTAINER(node, struct ow_module, link);
        if (belongs(module, framework) && (status = consider(framework, selection, module)))
            return status;
    }
    if (framework->count)
        return ONWARD_OK;
    if (*selection->names)
        return onward_fail(ONWARD_ERR_NOT_FOUND,
                           "%s is \"%.200s\", from the %s, which leaves no usable component%s%s",
                           name, selection->setting->value, selection->setting->source,
                           *selection->refusals ? ": " : "", selection->refusals);
    return onward_fail(
        ONWARD_ERR_NOT_FOUND, "there is no usable %s component in %s: %s", name, selection->folders,
        *selection->refusals ? selection->refusals : "add its folder to " OW_COMPONENT_PATH);
}

static int set_up(onward_framework *framework)
{
    const struct onward_framework_spec *spec = framework->spec;
    struct ow_implicit mca = {0}, implicit = {.selection = ""};
    int status = ow_params_bind(&ow_mca_framework, NULL, &mca, &framework->owned);
    if (!status && mca.verbose && !ow_framework_nth(1)) {
        const struct onward_inspector logger = {.place = log_place};
        status = ow_inspect(NULL, &logger, NULL);
    }
    if (status || (status = bind_params(framework, NULL, &implicit)) || spec->no_components)
        return status;

    const char *list = implicit.selection + strspn(implicit.selection, OW_BLANKS);
    struct selection selection = {.setting = ow_setting_find(spec->name), .excludes = *list == '^'};
    if (!(selection.names = (const char **)ow_list_split(list + selection.excludes, ",")))
        return onward_fail_errno("cannot open the %s framework", spec->name);
    if (*selection.names || !ow_takes_only_named(spec))
        status = choose(framework, &selection);
    free(selection.names);
    return status;
}

static void destroy(onward_framework *framework)
{
    while (framework->count > 0) {
        const struct onward_component *last = framework->candidates[--framework->count].component;
        if (last->close)
            last->close();
    }
    onward_list_remove(&framework->link);
    ow_modules_free(&framework->modules);
    ow_params_free(&framework->owned);
    free(framework->candidates);
    free(framework);
    ow_settings_release();
}

static int open_locked(const struct onward_framework_spec *spec, onward_framework **opened)
{
    ONWARD_LIST_EACH (node, &frameworks) {
        onward_framework *other = ONWARD_CONTAINER(node, onward_framework, link);
        if (other->spec == spec) {
            other->users++;
            *opened = other;
            return ONWARD_OK;
        }
        if (strcmp(other->spec->name, spec->name) == 0)
            return onward_fail(ONWARD_ERR_ARGUMENT, "another framework is named %s", spec->name);
    }
    onward_framework *framework = malloc(sizeof *framework);
    int status = framework ? ow_settings_hold() : onward_fail_errno("cannot open %s", spec->name);
    if (status || !framework) {
        free(framework);
        return status;
    }
    *framework = (onward_framework){.spec = spec, .users = 1};
    onward_list_init(&framework->modules);
    onward_list_init(&framework->owned);
    onward_list_append(&frameworks, &framework->link);
    if ((status = set_up(framework)) || (status = ow_check_names_under(spec->name))) {
        destroy(framework);
        return status;
    }
    *opened = framework;
    return ONWARD_OK;
}

int onward_framework_open(const struct onward_framework_spec *spec, onward_framework **framework)
{
    if (!spec || !spec->name || !*spec->name || strchr(spec->name, '_') ||
        spec->name[strspn(spec->name, OW_NAME_LETTERS)] || strcmp(spec->name, "mca") == 0)
        return onward_fail(ONWARD_ERR_ARGUMENT,
                           "a framework needs a name of letters and digits, other than mca");
    const char *flawed = ow_params_flaw(spec->params);
    if (flawed)
        return onward_fail(ONWARD_ERR_ARGUMENT, "framework %s: " OW_FLAWED_ROW, spec->name, flawed);
    ow_mca_lock();
    int status = open_locked(spec, framework);
    ow_mca_unlock();
    return status;
}

const struct onward_candidate *onward_framework_candidate(onward_framework *framework, size_t index)
{
    return index < framework->count ? &framework->candidates[index] : NULL;
}

int onward_framework_verbosity(const onward_framework *framework)
{
    return framework->verbosity;
}

void onward_framework_close(onward_framework *framework)
{
    if (!framework)
        return;
    ow_mca_lock();
    if (--framework->users == 0)
        destroy(framework);
    ow_mca_unlock();
}
