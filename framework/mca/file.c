/* The syntax of parameter files. Whatever could be read in two ways is refused. */
#include "mca/text.h"

#include <string.h>

static char *after(char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : text;
}

/* These three return what is wrong, or NULL. */
static const char *take_quoted(char *text, char **value)
{
    char *end = strchr(text + 1, *text);
    if (!end)
        return "the quote is not closed";
    const char *rest = end + 1 + strspn(end + 1, OW_BLANKS);
    if (*rest && *rest != '#')
        return "text follows the closing quote; put one pair of quotes around the whole value";
    *end = '\0';
    *value = text + 1;
    return NULL;
}

static const char *take_bare(char *text, char **value)
{
    char *end = text + strcspn(text, "#");
    if (*end && !strchr(OW_BLANKS, end[-1]))
        return "a # touches the value; put a space before a comment, or quote the value";
    while (end > text && strchr(OW_BLANKS, end[-1]))
        end--;
    *end = '\0';
    if (*text == '=')
        return "the = is doubled; quote a value that begins with =";
    if (end > text && strchr("\\\"'", end[-1]))
        return "the value ends in a backslash or a lone quote; keep it on one line, and quote it";
    if (after(text, "\u201c") != text || after(text, "\u2018") != text)
        return "the quotes are typographic; use \" or '";
    if (strstr(text, "\u00a0") || strstr(text, "\u200b"))
        return "the value holds a no-break or zero-width space; remove it, or quote the value";
    *value = text;
    return NULL;
}

static const char *split_line(char *text, char **name, char **value)
{
    text = after(text, "\ufeff"); /* on any line, since files get joined */
    text += strspn(text, OW_BLANKS);
    if (!*text || *text == '#')
        return NULL;
    *name = after(text, OW_ENVIRONMENT_PREFIX);
    char *end = *name + strspn(*name, OW_NAME_LETTERS);
    text = end + strspn(end, OW_BLANKS);
    if (end == *name || *text != '=')
        return "expected `name = value`, with a name of letters, digits and _, or a # comment";
    text += 1 + strspn(text + 1, OW_BLANKS);
    const char *problem = (*text == '"' || *text == '\'' ? take_quoted : take_bare)(text, value);
    *end = '\0';
    return problem;
}

int ow_file_parse(const char *path, const char *bytes, size_t length,
                  int (*found)(const char *name, const char *value, int line, void *argument),
                  void *argument)
{
    if (length > OW_FILE_MAX)
        return onward_fail(ONWARD_ERR_PARAM, "%s: a parameter file may hold at most %d bytes", path,
                           OW_FILE_MAX);
    int status = ONWARD_OK, line = 1;
    for (size_t start = 0, end; status == ONWARD_OK && start < length; start = end + 1, line++) {
        for (end = start; end < length && bytes[end] != '\n' && bytes[end] != '\r';)
            end++;
        if (memchr(bytes + start, '\0', end - start))
            return onward_fail(ONWARD_ERR_PARAM,
                               "%s:%d: this is UTF-16 or not text; save it as UTF-8", path, line);
        if (end - start > OW_LINE_MAX)
            return onward_fail(ONWARD_ERR_PARAM, "%s:%d: a line may hold at most %d bytes", path,
                               line, OW_LINE_MAX);
        char text[OW_LINE_MAX + 1], *name = NULL, *value = NULL;
        memcpy(text, bytes + start, end - start);
        text[end - start] = '\0';
        end += end + 1 < length && bytes[end] == '\r' && bytes[end + 1] == '\n';

        const char *problem = split_line(text, &name, &value);
        if (problem)
            return onward_fail(ONWARD_ERR_PARAM, "%s:%d: %s", path, line, problem);
        if (value)
            status = found(name, value, line, argument);
    }
    return status;
}
