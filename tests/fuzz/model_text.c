/* Any reply gives no answer, or one without the secret. Any request can be told, and has nothing new beside
 * itself. */
#include "proxy/answer.h"
#include "proxy/conversation.h"
#include "tests/fuzz/fuzz.h"

#define SECRET "k3y/With+odd"

static void fuzz(Arena *arena, Bytes input) {
    Scrubber *scrubber = scrubber_new(arena);
    scrubber_add(scrubber, BYTES(SECRET));
    const Json *answer = answer_read(arena, input, scrubber, 0, MIB);
    require(!answer || !bytes_contains(json_compact(arena, answer), BYTES(SECRET)));

    Json *body;
    if (refused(json_parse(arena, input, &body)) || json_type(body) != JSON_OBJECT)
        return;
    require(utf8_valid(bytes_of(conversation_sentence(arena, body, "profile"))));
    Conversation conversation = conversation_read(arena, body), same = conversation_read(arena, body);
    require(conversation_compare(&conversation, &same) == (conversation.messages > 0));
    for (size_t i = 0; i < conversation.parts.count; i++) {
        require(conversation.parts.items[i].sent_before);
        require(utf8_valid(conversation_part_text(arena, &conversation.parts.items[i])));
    }
}
