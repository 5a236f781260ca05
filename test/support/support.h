/* What the tests share: cmocka, running a command, and running a scenario as a real job. */
#ifndef TEST_SUPPORT_H
#define TEST_SUPPORT_H

#include <onward.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Fails with the library's own words unless the call returns ONWARD_OK. */
#define assert_ok(call) support_assert_ok((call), #call, __FILE__, __LINE__)
#define assert_contains(text, part) support_assert_contains((text), (part), __FILE__, __LINE__)
void support_assert_ok(int status, const char *call, const char *file, int line);
void support_assert_contains(const char *text, const char *part, const char *file, int line);

/* Absolute paths in the build and source trees; valid for the next seven calls. */
const char *build_path(const char *relative);
const char *source_path(const char *relative);
const char *own_path(void);

uint64_t random_next(uint64_t *seed);
void paint(void *buffer, size_t length, uint64_t seed);
void assert_painted(const void *buffer, size_t length, uint64_t seed);
void pause_for(int64_t nanoseconds);

/* The bytes that malloc() has handed out. Under a sanitizer, always 0. */
size_t heap_in_use(void);

struct outcome {
    int status; /* the exit status, or 128 plus the signal */
    char *out, *err;
};

/* Runs a command with no input. One that takes two minutes has hung, and fails the test; in the
 * long suite, which sets LONG, ten. */
struct outcome run_command(const char *const *words);
void outcome_free(struct outcome *outcome);

/* A function that every rank of a job runs, between onward_init() and onward_finalize(). */
struct scenario {
    const char *name;
    void (*run)(onward_group *world);
    int ranks;
    const char *mca;  /* "name=value name=value" */
    unsigned flags;   /* for onward_init() */
    int status;       /* what the job must exit with */
    const char *says; /* what its standard error must contain */
    bool own_init;    /* run() gets NULL and joins the job itself, as an MPI program does */
    void (*judge)(const char *errors, const char *says); /* in place of looking for `says` */
};

/* {SCENARIO(function), .ranks = 2} */
#define SCENARIO(function) .name = #function, .run = (function)

/* The main() of a test program: runs each scenario under onward-run as a cmocka test, once with
 * each of `variants`, which are further parameters and may be NULL. A command-line argument picks
 * the tests whose names contain it. */
int scenarios_main(int argc, char **argv, const struct scenario *scenarios, size_t count,
                   const char *const *variants);

/* Runs the tests that a filter chose, and returns an exit status. To choose none is a failure. */
int run_chosen(const char *program, const struct CMUnitTest *tests, size_t count);

/* Each transport that is built, under each strategy. */
const char *const *every_variant(void);

#endif
