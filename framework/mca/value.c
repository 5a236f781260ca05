/* Values of each type, from text and back. */
#include "mca/text.h"
#include "util/util.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define DIGITS "0123456789"

/* Largest first. The first of a unit's spellings is the usual one. */
struct unit {
    const char *spellings;
    int64_t scale;
};

static const struct unit sizes[] = {
    {"TiB,t,tb", INT64_C(1) << 40}, {"GiB,g,gb", 1 << 30}, {"MiB,m,mb", 1 << 20},
    {"KiB,k,kb", 1 << 10},          {",b,bytes", 1},       {0},
};
static const struct unit durations[] = {
    {"h", 3600 * ONWARD_SECOND},
    {"min", 60 * ONWARD_SECOND},
    {"s,sec", ONWARD_SECOND},
    {"ms,msec", ONWARD_MILLISECOND},
    {"us,usec,\u00b5s,\u03bcs", ONWARD_MICROSECOND},
    {"ns,nsec", 1},
    {0},
};
static const struct unit integers[] = {{"", 1}, {0}};

static const struct unit *units_of(const struct onward_param *row)
{
    if (row->type == ONWARD_PARAM_INT)
        return integers;
    return row->type == ONWARD_PARAM_SIZE ? sizes : durations;
}

static size_t trimmed_length(const char *text, size_t length)
{
    while (length > 0 && strchr(OW_BLANKS, text[length - 1]))
        length--;
    return length;
}

/* Where `word` stands among comma-separated `words`, whatever its case and blanks; or -1. */
static int position(const char *word, const char *words)
{
    word += strspn(word, OW_BLANKS);
    size_t length = trimmed_length(word, strlen(word));
    for (int at = 0;; at++) {
        size_t span = strcspn(words, ",");
        if (span == length && strncasecmp(word, words, length) == 0)
            return at;
        if (!words[span])
            return -1;
        words += span + 1;
    }
}

/* Works in integers, so that the result is exact and the locale has no say. */
static bool parse_number(const struct unit *unit, const char *text, int64_t *number)
{
    text += strspn(text, OW_BLANKS);
    bool negative = *text == '-';
    text += negative || *text == '+';
    size_t whole = strspn(text, DIGITS);
    size_t places = text[whole] == '.' ? strspn(text + whole + 1, DIGITS) : 0;
    const char *end = text + whole + (places ? places + 1 : 0);
    int64_t digits = 0, divisor = 1;
    for (const char *at = text; at < end; at++) {
        if (*at != '.' && (__builtin_mul_overflow(digits, 10, &digits) ||
                           __builtin_add_overflow(digits, *at - '0', &digits)))
            return false;
        if (at > text + whole && __builtin_mul_overflow(divisor, 10, &divisor))
            return false;
    }
    while (unit->scale && position(end, unit->spellings) < 0)
        unit++;
    if (!unit->scale && (digits != 0 || position(end, "") < 0)) /* zero needs no unit */
        return false;
    /* The smallest unit takes no fraction: 1.000 may well mean a thousand. */
    if (end == text || (places && unit->scale == 1) ||
        __builtin_mul_overflow(digits, unit->scale, &digits) || digits % divisor != 0)
        return false;
    *number = (negative ? -digits : digits) / divisor;
    return true;
}

bool ow_value_parse(const struct onward_param *row, const char *text, int64_t *number)
{
    *number = 0;
    switch (row->type) {
    case ONWARD_PARAM_INT:
    case ONWARD_PARAM_SIZE:
    case ONWARD_PARAM_DURATION:
        return parse_number(units_of(row), text, number) && *number >= row->min &&
               (row->max == 0 || *number <= row->max);
    case ONWARD_PARAM_BOOL:
        *number = position(text, "true,yes,on,enabled,1") >= 0;
        return *number || position(text, "false,no,off,disabled,0") >= 0;
    case ONWARD_PARAM_CHOICE:
        *number = position(text, row->choices);
        return *number >= 0;
    default:
        return true;
    }
}

void ow_value_format(const struct onward_param *row, int64_t number, char text[OW_WORDS_MAX])
{
    if (row->type == ONWARD_PARAM_BOOL || row->type == ONWARD_PARAM_CHOICE) {
        const char *word = row->type == ONWARD_PARAM_BOOL ? "false,true" : row->choices;
        while (number-- > 0)
            word += strcspn(word, ",") + 1;
        snprintf(text, OW_WORDS_MAX, "%.*s", (int)strcspn(word, ","), word);
        return;
    }
    const struct unit *unit = number ? units_of(row) : integers;
    while (unit->scale > 1 && number % unit->scale != 0)
        unit++;
    snprintf(text, OW_WORDS_MAX, "%" PRId64 "%.*s", number / unit->scale,
             (int)strcspn(unit->spellings, ","), unit->spellings);
}

void ow_value_allowed(const struct onward_param *row, char text[OW_WORDS_MAX])
{
    static const char *const kinds[] = {
        [ONWARD_PARAM_INT] = "an integer",
        [ONWARD_PARAM_SIZE] = "a size (bytes, k, M, G)",
        [ONWARD_PARAM_DURATION] = "a duration (ns, us, ms, s, min, h)",
        [ONWARD_PARAM_BOOL] = "true or false",
        [ONWARD_PARAM_CHOICE] = "one of ",
        [ONWARD_PARAM_STRING] = "any text",
        [ONWARD_PARAM_LIST] = "a list, with commas",
    };
    const char *kind = kinds[row->type];
    if (row->type > ONWARD_PARAM_DURATION) {
        snprintf(text, OW_WORDS_MAX, "%s%s", kind,
                 row->type == ONWARD_PARAM_CHOICE ? row->choices : "");
        return;
    }
    char min[OW_WORDS_MAX], max[OW_WORDS_MAX];
    ow_value_format(row, row->min, min);
    ow_value_format(row, row->max, max);
    if (row->max)
        snprintf(text, OW_WORDS_MAX, "%s from %.30s to %.30s", kind, min, max);
    else
        snprintf(text, OW_WORDS_MAX, "%s of %.30s or more", kind, min);
}

char **ow_list_split(const char *text, const char *separator)
{
    size_t size = strlen(text) + 1, most = size / 2 + 1, count = 0;
    char **items = calloc(1, most * sizeof *items + size);
    if (!items)
        return NULL;
    for (char *rest = memcpy(items + most, text, size), *item; (item = strsep(&rest, separator));) {
        item += strspn(item, OW_BLANKS);
        item[trimmed_length(item, strlen(item))] = '\0';
        if (*item)
            items[count++] = item;
    }
    return items;
}

void ow_text_append(char *text, size_t size, const char *separator, const char *more)
{
    size_t length = strlen(text);
    snprintf(text + length, size - length, "%s%s", length ? separator : "", more);
}

/* Levenshtein's distance, keeping one row of the table. */
size_t ow_name_distance(const char *typed, const char *real)
{
    size_t row[OW_NAME_MAX + 1], length = strnlen(real, OW_NAME_MAX);
    for (size_t j = 0; j <= length; j++)
        row[j] = j;
    for (size_t i = 0; typed[i] && i < OW_NAME_MAX; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= length; j++) {
            bool differ = tolower((unsigned char)typed[i]) != tolower((unsigned char)real[j - 1]);
            size_t replaced = diagonal + differ, added = OW_MIN(row[j], row[j - 1]) + 1;
            diagonal = row[j];
            row[j] = OW_MIN(replaced, added);
        }
    }
    return row[length];
}
