/* Frameworks, components and their parameters. Any thread may make these calls. */
#ifndef ONWARD_MCA_H
#define ONWARD_MCA_H

#include <onward/param.h>

#define ONWARD_COMPONENT_ABI 1

/* Beside each type is what `value` points to. */
enum onward_param_type {
    ONWARD_PARAM_INT,      /* int64_t */
    ONWARD_PARAM_SIZE,     /* int64_t, bytes: 512, 64k, 4MiB */
    ONWARD_PARAM_DURATION, /* int64_t, nanoseconds: 50us, 10ms, 2s */
    ONWARD_PARAM_BOOL,     /* bool */
    ONWARD_PARAM_CHOICE,   /* int: the position in `choices` */
    ONWARD_PARAM_STRING,   /* const char *, valid until the framework closes */
    ONWARD_PARAM_LIST,     /* const char *const *, ending in NULL, valid likewise */
};

/* A row of a static table, which ends with a row that has no name. */
struct onward_param {
    const char *name; /* without the <framework>_<component>_ prefix */
    enum onward_param_type type;
    void *value;         /* filled in before the component's open() */
    const char *initial; /* the default, as a user would type it */
    int64_t min, max;    /* for numbers; a max of 0 means no upper limit */
    const char *choices; /* for a choice: "one,two,three" */
    int level;           /* 1 to 3 for users, 4 to 6 for tuners, 7 to 9 for developers */
    const char *help;
};

/* Reads `text` as a value of the row's type, within its limits, and stores nothing in the row.
 * *number is also a boolean's truth and a choice's position. ONWARD_ERR_PARAM. */
ONWARD_API int onward_param_parse(const struct onward_param *row, const char *text,
                                  int64_t *number);

/* mca_<framework>_<name>.so exports one, named mca_<framework>_<name>_component:
 *
 *     ONWARD_COMPONENT(btl, mine) = {.abi = ONWARD_COMPONENT_ABI, ...};
 *
 * Each function may be NULL. Loading, open() and query() are cheap and change nothing in the
 * process. They fail through onward_fail(). */
struct onward_component {
    uint32_t abi;
    const char *framework, *name, *version, *summary;
    int priority; /* the default of <framework>_<name>_priority */
    const struct onward_param *params;
    int (*open)(void);  /* checks the parameters against each other; an error is fatal */
    int (*query)(void); /* ONWARD_ERR_UNSUPPORTED steps aside; any other error is fatal */
    void (*close)(void);
    const void *ops; /* the framework's table of operations, which begins with its own size */
};

#define ONWARD_COMPONENT(framework, name) \
    ONWARD_API const struct onward_component mca_##framework##_##name##_component; \
    const struct onward_component mca_##framework##_##name##_component

/* An entry of a table of operations that must not be NULL. */
struct onward_operation {
    const char *name;
    size_t offset;
    size_t with; /* it is required only if the entry at this offset is set; 0 for always */
};

/* For the initialiser of a framework's spec. The loader refuses a component that lacks one:
 *
 *     ONWARD_REQUIRES(ONWARD_OPERATION(checksum, sum), ONWARD_OPERATION(checksum, reset)),
 */
/* clang-format off */
#define ONWARD_REQUIRES(...) \
    .size = sizeof(struct onward_framework_spec), \
    .required = (const struct onward_operation[]){__VA_ARGS__, {0}}
#define ONWARD_OPERATION(table, entry) {#entry, offsetof(struct table, entry), 0}
#define ONWARD_OPERATION_WITH(table, entry, other) \
    {#entry, offsetof(struct table, entry), offsetof(struct table, other)}
/* clang-format on */

/* A kind of component. Programs may declare their own. So that onward_init() knows its parameters,
 * such a framework is open by then, or has a component on the path. */
struct onward_framework_spec {
    const char *name; /* no underscore */
    const char *help;
    const struct onward_param *params; /* named <framework>_base_<name> */
    size_t ops_size;                   /* a component with a shorter table is refused */
    const char *always; /* a component that the include and exclude lists cannot leave out */
    bool no_components; /* only a home for parameters */
    /* ONWARD_REQUIRES() sets both. With a size of 0, the struct ends here. */
    uint16_t size;
    const struct onward_operation *required; /* ends with a row that has no name */
    bool only_named; /* it has just the components of its include list, and so perhaps none */
};

typedef struct onward_framework onward_framework;

struct onward_candidate {
    const struct onward_component *component;
    int priority;
    bool named; /* the user's include list asks for it */
};

/* Reads the framework's parameters, then loads, opens and queries the components that its include
 * or exclude list admits. `spec` must outlive the framework. Opening an open framework only
 * counts one more user. ONWARD_ERR_PARAM for a bad value or a misspelt name;
 * ONWARD_ERR_NOT_FOUND when a component that was asked for by name cannot be had, or none is left;
 * ONWARD_ERR_ARGUMENT for a bad spec; ONWARD_ERR_MEMORY, _SYSTEM. */
ONWARD_API int onward_framework_open(const struct onward_framework_spec *spec,
                                     onward_framework **framework);

/* The usable components, highest priority first, then by name; NULL past the last. A framework
 * that wants one takes index 0. They are valid until the framework closes. */
ONWARD_API const struct onward_candidate *onward_framework_candidate(onward_framework *framework,
                                                                     size_t index);

/* The value of <framework>_base_verbose: 0 is quiet, and any more explains each choice. */
ONWARD_API int onward_framework_verbosity(const onward_framework *framework);

/* The last user closes and unloads the components. NULL is ignored. */
ONWARD_API void onward_framework_close(onward_framework *framework);

/* The library's own frameworks, ending in NULL. */
ONWARD_API const struct onward_framework_spec *const onward_builtin_frameworks[];

#endif
