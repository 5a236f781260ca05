/* Giving the rows of a table their names and their values. */
#include "mca/internal.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PRIORITY_LIMIT = 1000000 };

struct owned_list {
    struct onward_list link;
    char **items;
};

bool ow_name_under(const char *name, const char *prefix)
{
    size_t length = strlen(prefix);
    return strncmp(name, prefix, length) == 0 && (!name[length] || name[length] == '_');
}

static int visit_rows(const char *framework, const char *component, const struct onward_param *row,
                      ow_param_visitor *visit, void *argument)
{
    int status = ONWARD_OK;
    for (; !status && row && row->name; row++) {
        char name[OW_NAME_MAX];
        snprintf(name, sizeof name, "%s_%s_%s", framework, component, row->name);
        struct ow_param param = {framework, component, *row->name ? name : framework, row};
        status = visit(&param, argument);
    }
    return status;
}

int ow_params_each(const struct onward_framework_spec *spec,
                   const struct onward_component *component, struct ow_implicit *implicit,
                   ow_param_visitor *visit, void *argument)
{
    char priority[16];
    snprintf(priority, sizeof priority, "%d", component ? component->priority : 0);
    const struct onward_param of_component[] = {
        {"priority", ONWARD_PARAM_INT, &implicit->priority, priority, .min = -PRIORITY_LIMIT,
         .max = PRIORITY_LIMIT, .level = 5, .help = "The component with the highest is preferred"},
        {0},
    };
    const struct onward_param of_framework[] = {
        {"", ONWARD_PARAM_STRING, &implicit->selection, "", .level = 1,
         .help = ow_takes_only_named(spec)
                     ? "The components to use, as a,b"
                     : "The components to use, as a,b; or to leave out, as ^a,b; empty admits all"},
        {"verbose", ONWARD_PARAM_INT, &implicit->verbose, "0", .level = 2,
         .help = "Above 0, explains each choice on standard error"},
        {0},
    };
    const char *name = component ? component->name : "base";
    int status = visit_rows(spec->name, name,
                            component ? of_component : &of_framework[spec->no_components ? 1 : 0],
                            visit, argument);
    return status ? status
                  : visit_rows(spec->name, name, component ? component->params : spec->params,
                               visit, argument);
}

int ow_param_read(const struct ow_param *param, const char **text, int64_t *number)
{
    const struct ow_setting *setting = ow_setting_find(param->name);
    *text = setting ? setting->value : param->row->initial ? param->row->initial : "";
    if (ow_value_parse(param->row, *text, number))
        return ONWARD_OK;
    char allowed[OW_WORDS_MAX];
    ow_value_allowed(param->row, allowed);
    return onward_fail(ONWARD_ERR_PARAM, "%s is \"%.200s\", from the %s, but must be %s",
                       param->name, *text, setting ? setting->source : "default", allowed);
}

int onward_param_parse(const struct onward_param *row, const char *text, int64_t *number)
{
    if (ow_value_parse(row, text, number))
        return ONWARD_OK;
    char allowed[OW_WORDS_MAX];
    ow_value_allowed(row, allowed);
    return onward_fail(ONWARD_ERR_PARAM, "%s is \"%.200s\", but must be %s", row->name, text,
                       allowed);
}

static int bind_list(const struct ow_param *param, const char *text, struct onward_list *owned)
{
    struct owned_list *list = malloc(sizeof *list);
    if (!list || !(list->items = ow_list_split(text, ","))) {
        free(list);
        return onward_fail_errno("cannot keep the parameter %s", param->name);
    }
    onward_list_append(owned, &list->link);
    *(const char *const **)param->row->value = (const char *const *)list->items;
    return ONWARD_OK;
}

static int bind_one(const struct ow_param *param, void *owned)
{
    const char *text;
    int64_t number;
    int status = ow_param_read(param, &text, &number);
    if (status)
        return status;
    struct ow_setting *setting = ow_setting_find(param->name);
    if (setting)
        setting->known = true;
    void *value = param->row->value;
    switch (param->row->type) {
    case ONWARD_PARAM_BOOL:
        *(bool *)value = number;
        break;
    case ONWARD_PARAM_CHOICE:
        *(int *)value = (int)number;
        break;
    case ONWARD_PARAM_STRING:
        *(const char **)value = text;
        break;
    case ONWARD_PARAM_LIST:
        return bind_list(param, text, owned);
    default:
        *(int64_t *)value = number;
    }
    return ONWARD_OK;
}

int ow_params_bind(const struct onward_framework_spec *spec,
                   const struct onward_component *component, struct ow_implicit *implicit,
                   struct onward_list *owned)
{
    return ow_params_each(spec, component, implicit, bind_one, owned);
}

void ow_params_free(struct onward_list *owned)
{
    while (!onward_list_empty(owned)) {
        struct owned_list *list = ONWARD_CONTAINER(onward_list_pop(owned), struct owned_list, link);
        free(list->items);
        free(list);
    }
}

const char *ow_params_flaw(const struct onward_param *row)
{
    for (; row && row->name; row++)
        if (!*row->name || row->name[strspn(row->name, OW_NAME_LETTERS)] || !row->value ||
            row->type > ONWARD_PARAM_LIST || (row->type == ONWARD_PARAM_CHOICE && !row->choices))
            return row->name;
    return NULL;
}
