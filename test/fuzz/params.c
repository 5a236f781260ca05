/* The parameter reader: a file's syntax, each of its values as every type, and then the whole
 * file as the settings of a framework. */
#include "fuzz.h"
#include "mca/text.h"

#include <onward/inspect.h>
#include <onward/strategy.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

/* What is accepted is in range, and reads the same when written in its usual spelling. */
static void read_as(const struct onward_param *row, const char *value)
{
    int64_t number, again;
    char text[OW_WORDS_MAX];
    if (!ow_value_parse(row, value, &number))
        return;
    assert(number >= row->min && (row->max == 0 || number <= row->max));
    ow_value_format(row, number, text);
    assert(ow_value_parse(row, text, &again) && again == number);
}

static int found(const char *name, const char *value, int line, void *last_line)
{
    static const struct onward_param rows[] = {
        {.type = ONWARD_PARAM_INT, .min = INT64_MIN},
        {.type = ONWARD_PARAM_INT, .min = 1, .max = 64},
        {.type = ONWARD_PARAM_SIZE},
        {.type = ONWARD_PARAM_DURATION},
        {.type = ONWARD_PARAM_BOOL},
        {.type = ONWARD_PARAM_CHOICE, .choices = "all,interrupt,timer"},
    };
    assert(line > *(int *)last_line);
    *(int *)last_line = line;
    assert(*name && !name[strspn(name, OW_NAME_LETTERS)] && !strpbrk(value, "\r\n"));
    assert((ow_name_distance(name, "btl") == 0) == (strcasecmp(name, "btl") == 0));
    for (size_t i = 0; i < COUNT(rows); i++)
        read_as(&rows[i], value);
    char **items = ow_list_split(value, ",");
    for (char **item = items; *item; item++)
        assert(**item && !strchr(*item, ',') && strstr(value, *item));
    free(items);
    return ONWARD_OK;
}

static int make_tune_file(void)
{
    char path[32];
    int fd = memfd_create("tune", 0);
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    setenv("ONWARD_TUNE_0", path, 1);
    /* These outrank the file, so that no input chooses the code to load. */
    setenv("ONWARD_MCA_mca_base_component_path", "", 1);
    unsetenv("HOME");
    return fd;
}

static void open_with(const uint8_t *data, size_t size)
{
    static int64_t number;
    static const char *text, *const *list;
    static const struct onward_param rows[] = {
        {"n", ONWARD_PARAM_SIZE, &number, "1", 1, 1 << 20, .level = 1, .help = "A size"},
        {"s", ONWARD_PARAM_STRING, &text, "", .level = 1, .help = "A string"},
        {"l", ONWARD_PARAM_LIST, &list, "", .level = 1, .help = "A list"},
        {0},
    };
    static const struct onward_framework_spec plain = {
        .name = "f", .help = "A framework", .params = rows, .no_components = true};
    static const struct onward_framework_spec *const specs[] = {&plain, &onward_progress_framework,
                                                                NULL};
    static int fd = -1;
    fd = fd < 0 ? make_tune_file() : fd;
    assert(ftruncate(fd, 0) == 0 && pwrite(fd, data, size, 0) == (ssize_t)size);
    onward_framework *first, *second = NULL;
    if (onward_framework_open(specs[0], &first) != ONWARD_OK)
        return;
    assert(number >= 1 && number <= 1 << 20 && text && list);
    if (onward_framework_open(specs[1], &second) == ONWARD_OK)
        onward_params_check(specs);
    onward_framework_close(second);
    onward_framework_close(first);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int line = 0, status = ow_file_parse("file", (const char *)data, size, found, &line);
    assert(status == ONWARD_OK ||
           (status == ONWARD_ERR_PARAM && strncmp(onward_last_error(), "file:", 5) == 0));
    open_with(data, size);
    return 0;
}
