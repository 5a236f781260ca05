/* Decodes any bytes, and aborts if a result strays outside them. For protocol_test and test/fuzz.
 */
#include "../../../components/boot_local/protocol.h"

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
    uint64_t door[DOOR_FIELDS];
    struct sockaddr_un address;
    if (text && launch_parse_door(text, door) &&
        launch_address(door[DOOR_NAME], &address) > sizeof address)
        abort();
    free(text);

    struct launch_frame frame;
    for (; launch_decode(at, (size_t)(end - at), &frame) == ONWARD_OK; at += frame.extent) {
        struct onward_blob all[8];
        int count = frame.value & 7;
        require_within(at, frame.extent, at, end);
        require_within(frame.data, frame.length, at, at + frame.extent);
        if (launch_split(frame.data, frame.length, all, count))
            for (int i = 0; i < count; i++)
                require_within(all[i].data, all[i].length, frame.data, frame.data + frame.length);
    }
}
