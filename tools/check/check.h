/* onward-check runs each rule in fresh processes. They wait without limit, since the parent alone
 * keeps the clock: a rule that stops making headway fails with what each rank was doing. */
#ifndef CHECK_H
#define CHECK_H

#include <onward/component.h>
#include <signal.h>
#include <stdatomic.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

/* A rule has at most so many ranks, or JOB_RANKS_MAX if they make a job. */
enum { RANKS_MAX = 4, JOB_RANKS_MAX = 7, LANES_MAX = 3, WORDS_MAX = 512 };

struct rule {
    const char *name;
    void (*run)(void); /* passes by returning; NULL checks only the loading */
    int ranks;
    const char *promise;
};

struct suite {
    const struct onward_framework_spec *framework;
    /* Checks the component's operations. It may lower part.size, to leave ranks out. */
    void (*prepare)(const void *operations);
    const struct rule *rules; /* ends with one that has no name */
    size_t shared_size;
    bool may_be_layered; /* a component may use another of its framework */
    bool needs_job; /* onward-run starts a rule's ranks, and they share nothing of the suite's */
};

extern const struct suite btl_suite, progress_suite, coll_suite, trace_suite;

/* This process's part in the rule. */
extern struct part {
    const struct suite *suite;
    const char *component;
    int rank, size;
    void *shared; /* the suite's own, zeroed for each rule */
    onward_framework *framework;
} part;

/* runner.c, for the parent */

enum verdict { PASSED, FAILED, SKIPPED, UNLOADABLE };

struct finding {
    enum verdict verdict;
    char why[(JOB_RANKS_MAX + 1) * WORDS_MAX];
};

/* Finds the component UNLOADABLE if it cannot be had, or if a setting is wrong. */
extern const struct rule preflight;

/* `patience` is how many seconds the rule may go without headway. */
void run_rule(const struct rule *rule, int patience, struct finding *finding);

/* runner.c, for any thread of a rank */

/* If this process is a rank of a job that run_rule() started, plays its part and exits. */
void play_if_in_job(const struct rule *rule);

/* These end the rule. */
_Noreturn void fail(const char *format, ...) ONWARD_PRINTF(1, 2);
_Noreturn void skip(const char *format, ...) ONWARD_PRINTF(1, 2);
/* Fails the rule with the library's words if `status` is negative. */
void must(int status, const char *what);

/* Says what to blame for a crash or a hang from here on, to follow "while". It counts as headway,
 * so neither call belongs in a loop that might not end. */
void doing(const char *format, ...) ONWARD_PRINTF(1, 2);
void headway(void);

/* A barrier, split so that the caller can work meanwhile. Each lane is a separate one. */
void arrive(int lane);
bool all_arrived(int lane);
/* Dies without warning; barriers go on without this rank. */
_Noreturn void die(void);

/* Closes the framework early. */
void unload(void);
/* How many bytes the ranks have written to standard output. */
size_t output_length(void);

/* hosts.c */

/* As run_rule(), with the ranks of a job on pretended hosts: `hosts` has a letter for each rank. If
 * it is NULL they are on this host, and then on several if the component skips the rule there. */
void run_rule_on(const char *hosts, const struct rule *rule, int patience, struct finding *finding);

/* trace_rules.c */

/* For the parent: a place for what tracers write, which goes when it exits. */
void make_scratch_folder(void);

/* process.c */

/* What a component might change or leave behind. */
struct census {
    int descriptors, inheritable, threads, shared_mappings;
    struct sigaction actions[NSIG];
    sigset_t blocked;
};

void census_take(struct census *census);
/* Each fails the rule unless things are as they were; `culprit` begins the sentence. */
void expect_no_leak(const struct census *before, const char *culprit);
void expect_manners(const struct census *before, const char *culprit);
void expect_close_on_exec(const struct census *before);
/* Whether any thread but the first is using a CPU, or waiting for one. */
bool other_threads_run(void);

void *allocate(size_t size);
void nap(int64_t nanoseconds);
/* Waits 0 to 100 microseconds, more often a short time than a long one. */
void dither(uint64_t seed);
uint64_t scramble(uint64_t value);

#endif
