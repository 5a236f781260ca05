/* Reading what users type. These functions touch no state but the thread's latest error. */
#ifndef OW_MCA_TEXT_H
#define OW_MCA_TEXT_H

#include <onward/mca.h>

enum { OW_FILE_MAX = 1 << 20, OW_LINE_MAX = 8192, OW_NAME_MAX = 256, OW_WORDS_MAX = 512 };

#define OW_BLANKS " \t"
#define OW_NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
#define OW_ENVIRONMENT_PREFIX "ONWARD_MCA_"

/* Calls found() for each setting in a parameter file, and stops at its first error.
 * ONWARD_ERR_PARAM names the path and the line. */
int ow_file_parse(const char *path, const char *bytes, size_t length,
                  int (*found)(const char *name, const char *value, int line, void *argument),
                  void *argument);

/* Whether the row allows the text. *number is also a boolean's truth and a choice's position. */
bool ow_value_parse(const struct onward_param *row, const char *text, int64_t *number);

/* The usual spelling of what ow_value_parse() gave, for any type but strings and lists. */
void ow_value_format(const struct onward_param *row, int64_t number, char text[OW_WORDS_MAX]);

void ow_value_allowed(const struct onward_param *row, char text[OW_WORDS_MAX]);

/* The items that are not empty, without blanks around them, then NULL; all in one block that the
 * caller frees. NULL sets errno. */
char **ow_list_split(const char *text, const char *separator);

/* Adds `more` to the text in `size` bytes, as far as it fits, after a separator unless it is first.
 */
void ow_text_append(char *text, size_t size, const char *separator, const char *more);

/* How many slips of the hand lie between two names. */
size_t ow_name_distance(const char *typed, const char *real);

#endif
