/* Looking at what is installed, set and counted. Any thread may make these calls, at any time. */
#ifndef ONWARD_INSPECT_H
#define ONWARD_INSPECT_H

#include <onward/mca.h>

/* A parameter file or a folder of components. */
struct onward_place_info {
    const char *path;
    bool folder;
    bool named;          /* by mca_base_component_path */
    const char *problem; /* why it was not read, or NULL */
};

/* A file that is named like a component. */
struct onward_component_info {
    const char *framework, *name, *path;
    const struct onward_component *component; /* NULL unless it loaded */
    const char *problem;                      /* why it did not load, or NULL */
    const char *hidden_by;                    /* the earlier file of this name, or NULL */
};

struct onward_param_info {
    const char *framework, *component; /* the component is "base" for the framework's own */
    const char *name;                  /* in full */
    const struct onward_param *row;    /* read all but its `value` */
    const char *allowed;               /* in words */
    const char *value;                 /* in its usual spelling, or as given if it is bad */
    int64_t number;                    /* the value of an integer, size or duration */
    const char *source;  /* default, file (PATH:LINE), environment, command line or program */
    const char *problem; /* what is wrong with the value, or NULL */
};

/* Each function may be NULL. What it is given is valid until it returns. */
struct onward_inspector {
    void (*place)(const struct onward_place_info *place, void *argument);
    void (*framework)(const struct onward_framework_spec *spec, void *argument);
    void (*component)(const struct onward_component_info *component, void *argument);
    void (*param)(const struct onward_param_info *param, void *argument);
    void *argument;
};

/* Reports the places that were tried, then each framework, followed by its own parameters and by
 * its components, each followed by its parameters. It covers `mca`, then `frameworks`, which ends
 * in NULL, then those that are open or have component files. Components are loaded but not opened.
 * ONWARD_ERR_PARAM for a bad parameter file or component path; ONWARD_ERR_MEMORY, _SYSTEM. */
ONWARD_API int onward_inspect(const struct onward_framework_spec *const *frameworks,
                              const struct onward_inspector *inspector);

/* Checks every setting against the same frameworks, as onward_init() does. ONWARD_ERR_PARAM for a
 * bad value, and for an unknown name from the command line or the program; other unknown names are
 * logged. Further errors as for onward_inspect(). */
ONWARD_API int onward_params_check(const struct onward_framework_spec *const *frameworks);

/* The text that the winning source gives a parameter, unchecked, for the caller to free(); or NULL
 * if it has its default. ONWARD_ERR_PARAM for a bad parameter file; ONWARD_ERR_MEMORY, _SYSTEM. */
ONWARD_API int onward_param_get(const char *name, char **text);

enum onward_counter_kind {
    ONWARD_COUNTER_EVENTS, /* how often something has happened */
    ONWARD_COUNTER_TIME,   /* nanoseconds so far */
    ONWARD_COUNTER_LEVEL,  /* how many there are now */
    ONWARD_COUNTER_SIZE,   /* bytes of room */
};

struct onward_counter {
    const char *name; /* it begins with that of a framework */
    enum onward_counter_kind kind;
    int level; /* as for a parameter */
    const char *help;
};

/* The library's counters, which are static; NULL past the last. */
ONWARD_API const struct onward_counter *onward_counter_at(size_t index);

/* The sum over this rank's contexts in the job. It is 0 before onward_init(); after the last
 * onward_finalize(), events and times keep their last values. It waits for no context. */
ONWARD_API uint64_t onward_counter_read(const struct onward_counter *counter);

/* Whether the program or library at `path` is itself linked with a library whose name starts with
 * `library`, of at most 63 bytes. False for a file that cannot be read as one. */
ONWARD_API bool onward_file_needs(const char *path, const char *library);

#endif
