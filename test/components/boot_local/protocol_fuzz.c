/* Decodes any bytes, and aborts if a result strays outside them. For protocol_test and test/fuzz.
 */
#include <onward/launch.h>

void check_launch_bounds(const uint8_t *data, size_t size);

static void require_within(const void *part, size_t length, const char *start, const char *end)
{
    if ((const char *)part < start || (const char *)part > end ||
        length > (size_t)(end - (const char *)part))
        abort();
}

void check_launch_bounds(const uint8_t *data, size_t size)
{
    const char *at = (const char *)data, *end = at + size;
    char *text = strndup(at, size);
    uint64_t contact[ONWARD_CONTACT_FIELDS];
    struct sockaddr_un address;
    if (text && onward_launch_parse_contact(text, contact) &&
        onward_launch_address(contact[ONWARD_CONTACT_NAME], &address) > sizeof address)
        abort();
    free(text);

    struct onward_launch_frame frame;
    for (; onward_launch_decode(at, (size_t)(end - at), &frame) == ONWARD_OK; at += frame.extent) {
        struct onward_blob all[8];
        int count = frame.value & 7;
        require_within(at, frame.extent, at, end);
        require_within(frame.data, frame.length, at, at + frame.extent);
        if (onward_launch_split(frame.data, frame.length, all, count))
            for (int i = 0; i < count; i++)
                require_within(all[i].data, all[i].length, frame.data, frame.data + frame.length);
    }
}
