/* Values and parameter files, as text. */
#include "mca/text.h"
#include "support/support.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct onward_param integer = {.type = ONWARD_PARAM_INT, .min = -5, .max = 100};
static const struct onward_param size = {.type = ONWARD_PARAM_SIZE};
static const struct onward_param duration = {.type = ONWARD_PARAM_DURATION};
static const struct onward_param boolean = {.type = ONWARD_PARAM_BOOL};
static const struct onward_param choice = {.type = ONWARD_PARAM_CHOICE, .choices = "one,two,three"};

static void good_values(void **state)
{
    (void)state;
    static const struct {
        const struct onward_param *row;
        const char *text;
        int64_t number;
        const char *usual;
    } cases[] = {
        {&integer, "100", 100, "100"},
        {&integer, " -5\t", -5, "-5"},
        {&integer, "+010", 10, "10"},
        {&size, "0", 0, "0"},
        {&size, "513B", 513, "513"},
        {&size, "64k", 65536, "64KiB"},
        {&size, "4 MiB", 4194304, "4MiB"},
        {&size, "1.5GB", 1610612736, "1536MiB"},
        {&size, "9223372036854775807", INT64_MAX, "9223372036854775807"},
        {&duration, "0", 0, "0"},
        {&duration, "7ns", 7, "7ns"},
        {&duration, "50\u00b5s", 50000, "50us"},
        {&duration, "0.01s", 10000000, "10ms"},
        {&duration, "120 S", 120000000000, "2min"},
        {&boolean, "True", 1, "true"},
        {&boolean, "YES", 1, "true"},
        {&boolean, "off", 0, "false"},
        {&boolean, "0", 0, "false"},
        {&choice, "one", 0, "one"},
        {&choice, "Three ", 2, "three"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        int64_t number;
        char usual[OW_WORDS_MAX];
        if (!ow_value_parse(cases[i].row, cases[i].text, &number))
            fail_msg("\"%s\" was refused", cases[i].text);
        assert_int_equal(number, cases[i].number);
        ow_value_format(cases[i].row, number, usual);
        assert_string_equal(usual, cases[i].usual);
    }
}

static void assert_refused(const struct onward_param *row, const char *const *texts)
{
    int64_t number;
    for (; *texts; texts++)
        if (ow_value_parse(row, *texts, &number))
            fail_msg("\"%s\" was read as %lld", *texts, (long long)number);
}

static void bad_values(void **state)
{
    (void)state;
    assert_refused(&integer, WORDS("", " ", "abc", "12x", "0x", "0x10", "1 2", "1.0", "1e1", "-",
                                   "--1", "-6", "101", "1k", "18446744073709551617"));
    assert_refused(&size, WORDS("k", "-1", "1,024", "1.000", "1.", "0.3k", "4Mi B", "1kk", "0q",
                                "9223372036854775808", "8388608T", "10ms", "1.2.3k"));
    assert_refused(&duration, WORDS("10", "ms", "1m", "-1s", "0.5ns", "9999999h", "1,5s",
                                    "0.00000000000000000000001s"));
    assert_refused(&boolean, WORDS("", "2", "tru", "yes,on", "maybe"));
    assert_refused(&choice, WORDS("", "on", "one,two", "1", "threes"));
}

static void lists_drop_blanks_and_gaps(void **state)
{
    (void)state;
    char **items = ow_list_split(" a b ,,c,\t", ",");
    assert_string_equal(items[0], "a b");
    assert_string_equal(items[1], "c");
    assert_null(items[2]);
    free(items);
    items = ow_list_split("a,b,c", ",");
    assert_null(items[3]);
    free(items);
}

static char seen[2 * OW_LINE_MAX];

static int note(const char *name, const char *value, int line, void *argument)
{
    (void)argument;
    size_t length = strlen(seen);
    snprintf(seen + length, sizeof seen - length, "%d %s<%s>", line, name, value);
    return ONWARD_OK;
}

static int parse(const char *bytes, size_t length)
{
    *seen = '\0';
    return ow_file_parse("f", bytes, length, note, NULL);
}

static void files_as_people_save_them(void **state)
{
    (void)state;
    static const char *const files[] = {
        "a = 1\n\nb = x y\n",
        "a=1\r\n\r\nb=x y",
        "a = 1\r\rb = x y\r",
        "\ufeffa = 1\n\ufeff# joined\nb = x y\n\n\n",
        "\ta\t=\t1\t\n \t\n  b = x y  \n",
        "a = \"1\"\n# b = 2\nb = 'x y'# why\n",
        "a = 1 # it's \"so\"\n\nb = x y\t#\n",
        "ONWARD_MCA_a = 1\n\nONWARD_MCA_b=\"x y\"\n",
    };
    for (size_t i = 0; i < COUNT(files); i++) {
        assert_ok(parse(files[i], strlen(files[i])));
        assert_string_equal(seen, "1 a<1>3 b<x y>");
    }
    const char *odd = "a =\nb = # none\nc = \" #='\\ \"\nd = -x=%s\ne = ''";
    assert_ok(parse(odd, strlen(odd)));
    assert_string_equal(seen, "1 a<>2 b<>3 c< #='\\ >4 d<-x=%s>5 e<>");
}

static void ambiguous_lines_are_errors(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"b", "name = value"},       {"b 1", "name = value"},
        {"b: 1", "name = value"},    {"= 1", "name = value"},
        {"[btl]", "name = value"},   {"--mca b 1", "name = value"},
        {"b c = 1", "name = value"}, {"b == 1", "doubled"},
        {"b = \"x", "not closed"},   {"b = x\"", "lone quote"},
        {"b = \"x\" y", "follows"},  {"b = x#y", "touches"},
        {"b = x,\\", "backslash"},   {"b = \u201cx\u201d", "typographic"},
        {"b = x\u00a0", "no-break"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        char file[64];
        snprintf(file, sizeof file, "a = 1\r\n%s\r\n", cases[i][0]);
        assert_int_equal(parse(file, strlen(file)), ONWARD_ERR_PARAM);
        assert_contains(onward_last_error(), "f:2: ");
        assert_contains(onward_last_error(), cases[i][1]);
    }
    assert_int_equal(parse("\xff\xfex\0=\0", 6), ONWARD_ERR_PARAM);
    assert_contains(onward_last_error(), "UTF-8");
}

static void limits_are_exact(void **state)
{
    (void)state;
    static char file[OW_FILE_MAX + 1];
    memset(file, '\n', sizeof file);
    assert_ok(parse(file, OW_FILE_MAX));
    assert_int_equal(parse(file, OW_FILE_MAX + 1), ONWARD_ERR_PARAM);
    assert_contains(onward_last_error(), "at most 1048576 bytes");
    memset(file, 'x', sizeof file);
    file[1] = '=';
    assert_ok(parse(file, OW_LINE_MAX));
    assert_int_equal(strlen(seen), strlen("1 x<>") + OW_LINE_MAX - 2);
    assert_int_equal(parse(file, OW_LINE_MAX + 1), ONWARD_ERR_PARAM);
    assert_contains(onward_last_error(), "f:1: a line may hold at most 8192 bytes");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(good_values),
        cmocka_unit_test(bad_values),
        cmocka_unit_test(lists_drop_blanks_and_gaps),
        cmocka_unit_test(files_as_people_save_them),
        cmocka_unit_test(ambiguous_lines_are_errors),
        cmocka_unit_test(limits_are_exact),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
