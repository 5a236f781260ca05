/* The two forms of onward-info's report. */
#ifndef INFO_H
#define INFO_H

#include <onward/inspect.h>

struct format {
    void (*fact)(const char *key, const char *title, const char *text);
    void (*place)(const struct onward_place_info *place);
    void (*framework)(const struct onward_framework_spec *spec);
    /* `state` says whether the component would be used here, and is NULL if that is unknown. */
    void (*component)(const struct onward_component_info *component, const char *state);
    void (*param)(const struct onward_param_info *param);
};

extern const struct format pretty, parsable;

static inline const char *or_empty(const char *text)
{
    return text ? text : "";
}

#endif
