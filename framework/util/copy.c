#include <onward/copy.h>

void onward_copy_long(void *to, const void *from, size_t length)
{
    memcpy(to, from, length);
}
