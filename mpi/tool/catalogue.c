/* The tool interface's start and end, and its lists. Each framework is a category, which holds one
 * for each of its components. */
#include "mpi/tool/tool.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

struct category {
    char *name, *help;
    int parent;
};

enum member { CVAR, PVAR, CATEGORY, EVENT };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static int users;
static struct om_cvar **cvars; /* handles point to them, so they must not move */
static struct category *categories;
static int cvar_count, category_count;

int om_tool_enter(void)
{
    pthread_mutex_lock(&mutex);
    return users ? 0 : MPI_T_ERR_NOT_INITIALIZED;
}

int om_tool_leave(int error)
{
    pthread_mutex_unlock(&mutex);
    return error;
}

void om_tool_text(const char *text, char *buffer, int *length)
{
    if (length)
        *length = 1 + (buffer && *length > 0 ? om_copy_text(buffer, (size_t)*length, text)
                                             : (int)strlen(text));
}

int om_tool_verbosity(int level)
{
    static const int verbosities[] = {
        MPI_T_VERBOSITY_USER_BASIC,   MPI_T_VERBOSITY_USER_DETAIL,   MPI_T_VERBOSITY_USER_ALL,
        MPI_T_VERBOSITY_TUNER_BASIC,  MPI_T_VERBOSITY_TUNER_DETAIL,  MPI_T_VERBOSITY_TUNER_ALL,
        MPI_T_VERBOSITY_MPIDEV_BASIC, MPI_T_VERBOSITY_MPIDEV_DETAIL, MPI_T_VERBOSITY_MPIDEV_ALL};
    return verbosities[level < 1 ? 0 : level > 9 ? 8 : level - 1];
}

bool om_tool_has(const struct onward_list *list, const void *handle)
{
    const struct onward_list *node = list->next;
    while (node != list && node != handle)
        node = node->next;
    return node != list;
}

bool om_too_late_to_set(void)
{
    int finalized = false;
    PMPI_Finalized(&finalized);
    return finalized || onward_host_of(0) >= 0;
}

const struct om_cvar *om_cvar_at(int index)
{
    return index >= 0 && index < cvar_count ? cvars[index] : NULL;
}

/* These give -1 for a name that is not listed. */
static int find_cvar(const char *name)
{
    int index = cvar_count - 1;
    while (index >= 0 && strcmp(cvars[index]->row.name, name) != 0)
        index--;
    return index;
}

static int find_category(const char *name, size_t length)
{
    int index = category_count - 1;
    while (index >= 0 &&
           (strncmp(categories[index].name, name, length) != 0 || categories[index].name[length]))
        index--;
    return index;
}

/* A framework is reported first, then its parameters, and then each component with its own. */
struct scan {
    int framework, category;
    bool out_of_memory;
};

static int add_category(struct scan *scan, const char *name, const char *help, int parent)
{
    int index = find_category(name, strlen(name));
    if (index >= 0)
        return index;
    struct category *more = realloc(categories, ((size_t)category_count + 1) * sizeof *more);
    struct category made = {strdup(name), strdup(help ? help : ""), parent};
    categories = more ? more : categories;
    if (more && made.name && made.help) {
        categories[category_count] = made;
        return category_count++;
    }
    free(made.name);
    free(made.help);
    scan->out_of_memory = true;
    return OM_NO_CATEGORY;
}

static void add_framework(const struct onward_framework_spec *spec, void *argument)
{
    struct scan *scan = argument;
    scan->framework = scan->category = add_category(scan, spec->name, spec->help, OM_NO_CATEGORY);
}

static void add_component(const struct onward_component_info *info, void *argument)
{
    struct scan *scan = argument;
    char name[256];
    snprintf(name, sizeof name, "%s_%s", info->framework, info->name);
    if (info->component)
        scan->category = add_category(scan, name, info->component->summary, scan->framework);
}

/* The component is unloaded after the scan, so its strings are copied. */
static struct om_cvar *copy_param(const struct onward_param_info *param)
{
    char help[1024];
    enum onward_param_type type = param->row->type;
    snprintf(help, sizeof help, "%s%s", param->row->help ? param->row->help : "",
             type == ONWARD_PARAM_SIZE       ? " (in bytes)"
             : type == ONWARD_PARAM_DURATION ? " (in nanoseconds)"
                                             : "");
    struct onward_param row = *param->row;
    row.name = param->name;
    row.help = help;
    row.initial = row.initial ? row.initial : "";
    row.choices = type == ONWARD_PARAM_BOOL     ? "false,true"
                  : type == ONWARD_PARAM_CHOICE ? row.choices
                                                : "";
    row.value = NULL;
    const char **strings[] = {&row.name, &row.help, &row.initial, &row.choices, NULL};
    size_t size = sizeof(struct om_cvar);
    for (const char ***string = strings; *string; string++)
        size += strlen(**string) + 1;
    struct om_cvar *cvar = malloc(size);
    if (!cvar)
        return NULL;
    char *next = (char *)(cvar + 1);
    for (const char ***string = strings; *string; string++) {
        char *copy = next;
        next = stpcpy(copy, **string) + 1;
        **string = copy;
    }
    cvar->row = row;
    return cvar;
}

static void add_cvar(const struct onward_param_info *param, void *argument)
{
    struct scan *scan = argument;
    if (scan->out_of_memory || find_cvar(param->name) >= 0)
        return;
    struct om_cvar **more = realloc(cvars, ((size_t)cvar_count + 1) * sizeof(struct om_cvar *));
    struct om_cvar *cvar = more ? copy_param(param) : NULL;
    cvars = more ? more : cvars;
    if (!cvar) {
        scan->out_of_memory = true;
        return;
    }
    /* The launcher read its own before this process began. */
    bool fixed = om_too_late_to_set() || strcmp(param->framework, "launch") == 0;
    cvar->scope = fixed ? MPI_T_SCOPE_READONLY : MPI_T_SCOPE_ALL_EQ;
    cvar->category = scan->category;
    cvars[cvar_count++] = cvar;
}

int om_tool_scan(void)
{
    struct scan scan = {0};
    const struct onward_inspector inspector = {.framework = add_framework,
                                               .component = add_component,
                                               .param = add_cvar,
                                               .argument = &scan};
    if (onward_inspect(onward_builtin_frameworks, &inspector) == ONWARD_OK)
        return scan.out_of_memory ? MPI_T_ERR_MEMORY : 0;
    onward_log("MPI_T: %s", onward_last_error()); /* its codes carry no text */
    return MPI_T_ERR_CANNOT_INIT;
}

int PMPI_T_init_thread(int required, int *provided)
{
    int error = om_tool_enter() ? om_tool_scan() : 0;
    error = om_tool_answer(error, provided, required);
    users += !error;
    return om_tool_leave(error);
}

int PMPI_T_finalize(void)
{
    int error = om_tool_enter();
    if (!error && --users == 0) {
        om_cvar_handles_free();
        om_pvar_sessions_free();
    }
    return om_tool_leave(error);
}

int PMPI_T_cvar_get_num(int *num_cvar)
{
    int error = om_tool_enter();
    return om_tool_leave(om_tool_answer(error, num_cvar, cvar_count));
}

static int give_index(int error, int *output, int index)
{
    return om_tool_answer(error || index >= 0 ? error : MPI_T_ERR_INVALID_NAME, output, index);
}

int PMPI_T_cvar_get_index(const char *name, int *cvar_index)
{
    int error = om_tool_enter();
    return om_tool_leave(give_index(error, cvar_index, name ? find_cvar(name) : -1));
}

int PMPI_T_category_get_index(const char *name, int *cat_index)
{
    int error = om_tool_enter();
    return om_tool_leave(
        give_index(error, cat_index, name ? find_category(name, strlen(name)) : -1));
}

int PMPI_T_category_get_num(int *num_cat)
{
    int error = om_tool_enter();
    return om_tool_leave(om_tool_answer(error, num_cat, category_count));
}

/* The lists only grow. */
int PMPI_T_category_changed(int *update_number)
{
    int error = om_tool_enter();
    return om_tool_leave(om_tool_answer(error, update_number, category_count + cvar_count));
}

/* False past the last. */
static bool category_of(enum member member, int index, int *category)
{
    const struct onward_counter *counter = onward_counter_at((size_t)index);
    if (member == CVAR && index < cvar_count)
        *category = cvars[index]->category;
    else if (member == CATEGORY && index < category_count)
        *category = categories[index].parent;
    else if (member == PVAR && counter)
        *category = find_category(counter->name, strcspn(counter->name, "_"));
    else
        return false;
    return true;
}

/* Writes as many as there is room for, and returns how many there are. */
static int list_members(int category, enum member member, int room, int *indices)
{
    int count = 0;
    for (int index = 0, own; category_of(member, index, &own); index++)
        if (own == category && count++ < room)
            indices[count - 1] = index;
    return count;
}

static int enter_category(int index)
{
    int error = om_tool_enter();
    return error || (index >= 0 && index < category_count) ? error : MPI_T_ERR_INVALID_INDEX;
}

int PMPI_T_category_get_info(int cat_index, char *name, int *name_len, char *desc, int *desc_len,
                             int *num_cvars, int *num_pvars, int *num_categories)
{
    int error = enter_category(cat_index);
    if (!error) {
        om_tool_text(categories[cat_index].name, name, name_len);
        om_tool_text(categories[cat_index].help, desc, desc_len);
        OM_GIVE(num_cvars, list_members(cat_index, CVAR, 0, NULL));
        OM_GIVE(num_pvars, list_members(cat_index, PVAR, 0, NULL));
        OM_GIVE(num_categories, list_members(cat_index, CATEGORY, 0, NULL));
    }
    return om_tool_leave(error);
}

static int give_members(int category, enum member member, int room, int *indices)
{
    int error = enter_category(category);
    if (!error && (room < 0 || (room && !indices)))
        error = MPI_T_ERR_INVALID;
    if (!error)
        list_members(category, member, room, indices);
    return om_tool_leave(error);
}

int PMPI_T_category_get_cvars(int cat_index, int len, int indices[])
{
    return give_members(cat_index, CVAR, len, indices);
}

int PMPI_T_category_get_pvars(int cat_index, int len, int indices[])
{
    return give_members(cat_index, PVAR, len, indices);
}

int PMPI_T_category_get_categories(int cat_index, int len, int indices[])
{
    return give_members(cat_index, CATEGORY, len, indices);
}

int PMPI_T_category_get_events(int cat_index, int len, int indices[])
{
    return give_members(cat_index, EVENT, len, indices);
}

int PMPI_T_category_get_num_events(int cat_index, int *num_events)
{
    return om_tool_leave(om_tool_answer(enter_category(cat_index), num_events, 0));
}
