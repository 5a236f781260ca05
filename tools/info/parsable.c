/* The report for programs: one fact a line, with the keys that ompi_info has and a few more. */
#include "info.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* A newline in the text is written as \n. */
ONWARD_PRINTF(3, 4) static void line(const char *text, bool quoted, const char *key, ...)
{
    va_list arguments;
    va_start(arguments, key);
    vprintf(key, arguments);
    va_end(arguments);
    fputs(quoted ? ":\"" : ":", stdout);
    for (text = or_empty(text); *text; text++)
        *text == '\n' ? fputs("\\n", stdout) : putchar(*text);
    puts(quoted ? "\"" : "");
}

static void print_fact(const char *key, const char *title, const char *text)
{
    (void)title;
    line(text, false, "%s", key);
}

static void print_place(const struct onward_place_info *place)
{
    line(place->path, false, "path:%s:%s", place->folder ? "components" : "parameters",
         place->problem ? place->problem : "read");
}

static void print_framework(const struct onward_framework_spec *spec)
{
    line(spec->help, false, "mca:%s:base:summary", spec->name);
}

static void print_component(const struct onward_component_info *info, const char *state)
{
    const char *framework = info->framework, *name = info->name;
    line(info->path, false, "mca:%s:%s:%s", framework, name, info->hidden_by ? "hidden" : "path");
    if (info->problem)
        line(info->problem, false, "mca:%s:%s:error", framework, name);
    if (!info->component)
        return;
    printf("mca:%s:%s:version:\"component:%s\"\n", framework, name,
           or_empty(info->component->version));
    line(info->component->summary, false, "mca:%s:%s:summary", framework, name);
    if (state)
        line(state, false, "mca:%s:%s:state", framework, name);
}

static void field(const struct onward_param_info *param, const char *key, const char *text)
{
    line(text, strcmp(key, "value") == 0 && strchr(text, ':'), "mca:%s:%s:param:%s:%s",
         param->framework, param->component, param->name, key);
}

static void print_param(const struct onward_param_info *param)
{
    static const char *const types[] = {
        [ONWARD_PARAM_INT] = "int",           [ONWARD_PARAM_SIZE] = "size_t",
        [ONWARD_PARAM_DURATION] = "duration", [ONWARD_PARAM_BOOL] = "bool",
        [ONWARD_PARAM_CHOICE] = "choice",     [ONWARD_PARAM_STRING] = "string",
        [ONWARD_PARAM_LIST] = "list",
    };
    const struct onward_param *row = param->row;
    char bytes[24], level[16];
    snprintf(bytes, sizeof bytes, "%" PRId64, param->number);
    snprintf(level, sizeof level, "%d", row->level);
    field(param, "value", row->type == ONWARD_PARAM_SIZE && !param->problem ? bytes : param->value);
    field(param, "source", param->source);
    field(param, "status", "writeable");
    field(param, "level", level);
    field(param, "help", row->help);
    const char *choices = row->type == ONWARD_PARAM_BOOL     ? "false,true"
                          : row->type == ONWARD_PARAM_CHOICE ? row->choices
                                                             : "";
    for (int n = 0; *choices; n++) {
        int length = (int)strcspn(choices, ",");
        printf("mca:%s:%s:param:%s:enumerator:value:%d:%.*s\n", param->framework, param->component,
               param->name, n, length, choices);
        choices += length + (choices[length] == ',');
    }
    field(param, "deprecated", "no");
    field(param, "type", types[row->type]);
    field(param, "disabled", "false");
    field(param, "default", row->initial);
    field(param, "allowed", param->allowed);
}

const struct format parsable = {
    .fact = print_fact,
    .place = print_place,
    .framework = print_framework,
    .component = print_component,
    .param = print_param,
};
