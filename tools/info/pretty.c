/* The report for people. */
#include "info.h"

#include <stdio.h>
#include <string.h>

enum { WIDTH = 80, INDENT = 8 };

static void print_wrapped(const char *text)
{
    while (*text) {
        size_t length = strlen(text);
        const char *space = length > WIDTH - INDENT ? memrchr(text, ' ', WIDTH - INDENT + 1) : NULL;
        length = space ? (size_t)(space - text) : length;
        printf("%*s%.*s\n", INDENT, "", (int)length, text);
        text += length + strspn(text + length, " ");
    }
}

static void print_fact(const char *key, const char *title, const char *text)
{
    (void)key;
    printf("%-17s %s\n", title, text);
}

static void print_place(const struct onward_place_info *place)
{
    printf("%-17s %s (%s)\n", place->folder ? "Component folder" : "Parameter file", place->path,
           place->problem ? place->problem : "read");
}

static void print_framework(const struct onward_framework_spec *spec)
{
    printf("\n%s: %s\n", spec->name, or_empty(spec->help));
}

static void print_component(const struct onward_component_info *info, const char *state)
{
    printf("  MCA %s: %s ", info->framework, info->name);
    if (info->hidden_by)
        printf("is ignored in %s\n%*shidden by %s\n", info->path, INDENT, "", info->hidden_by);
    else if (info->problem)
        printf("failed to load from %s\n%*s%s\n", info->path, INDENT, "", info->problem);
    else
        printf("%s%s%s\n%*s%s\n%*s%s\n", or_empty(info->component->version), state ? ", " : "",
               or_empty(state), INDENT, "", or_empty(info->component->summary), INDENT, "",
               info->path);
}

static void print_param(const struct onward_param_info *param)
{
    const char *quote = param->row->type >= ONWARD_PARAM_STRING || param->problem ? "\"" : "";
    printf("    %s = %s%s%s, from the %s%s\n", param->name, quote, param->value, quote,
           param->source, param->problem ? ", which is not allowed" : "");
    print_wrapped(or_empty(param->row->help));
    printf("%*sLevel %d; %s", INDENT, "", param->row->level, param->allowed);
    if (strcmp(param->source, "default") != 0)
        printf("; the default is \"%s\"", or_empty(param->row->initial));
    putchar('\n');
}

const struct format pretty = {
    .fact = print_fact,
    .place = print_place,
    .framework = print_framework,
    .component = print_component,
    .param = print_param,
};
