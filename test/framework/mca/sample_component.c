/* A component of the framework `demo`, built several times under the name NAME. */
#include <onward/mca.h>
#include <stdlib.h>

#include "framework/mca/demo.h"

#ifndef NAME
#define NAME red
#endif
#ifndef PRIORITY
#define PRIORITY 10
#endif
#ifndef ABI
#define ABI ONWARD_COMPONENT_ABI
#endif
#define QUOTED(word) #word
#define TEXT(word) QUOTED(word)
#define COMPONENT(name) ONWARD_COMPONENT(demo, name)

static struct demo_values values;
static int fate;

static const struct onward_param params[] = {
    {"count", ONWARD_PARAM_INT, &values.count, "3", .min = -5, .max = 100, .level = 1,
     .help = "A count"},
    {"room", ONWARD_PARAM_SIZE, &values.room, "64k", .level = 4, .help = "A size"},
    {"delay", ONWARD_PARAM_DURATION, &values.delay, "10ms", .level = 4, .help = "A duration"},
    {"eager", ONWARD_PARAM_BOOL, &values.eager, "false", .level = 9, .help = "A switch"},
    {"label", ONWARD_PARAM_STRING, &values.label, "none", .level = 9, .help = "Some text"},
    {"items", ONWARD_PARAM_LIST, &values.items, "a,b", .level = 9, .help = "A list"},
    {"fate", ONWARD_PARAM_CHOICE, &fate, "work", .choices = "work,refuse,abstain,break", .level = 9,
     .help = "What open and query do"},
    {0},
};

/* The test reads what happened from the environment, which outlives this library. */
__attribute__((constructor)) static void loaded(void)
{
    setenv("DEMO_" TEXT(NAME), "loaded", 1);
}

static int open_demo(void)
{
#ifdef UNRESOLVED
    demo_missing_function();
#endif
    if (fate == 1)
        return onward_fail(ONWARD_ERR_PARAM, "told to refuse");
    return setenv("DEMO_" TEXT(NAME), "open", 1);
}

static int query_demo(void)
{
    if (fate == 2)
        return onward_fail(ONWARD_ERR_UNSUPPORTED, "told to abstain");
    return fate == 3 ? onward_fail(ONWARD_ERR_SYSTEM, "told to break") : ONWARD_OK;
}

static void close_demo(void)
{
    setenv("DEMO_" TEXT(NAME), "closed", 1);
}

static const struct demo operations = {sizeof operations, &values};

COMPONENT(NAME) = {
    .abi = ABI,
    .framework = "demo",
    .name = TEXT(NAME),
    .version = "1.2",
    .summary = "A sample",
    .priority = PRIORITY,
    .params = params,
    .open = open_demo,
    .query = query_demo,
    .close = close_demo,
    .ops = &operations,
};
