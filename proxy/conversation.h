/* A model's request as a list of parts: each message, and each other member, such as the system prompt or the
 * tools. It reads OpenAI's and Anthropic's APIs alike, and any other JSON object as members alone. Pure. */
#pragma once

#include "lib/wire/hash.h"

typedef struct {
    const char *name; /* a member's; for a message, who speaks or what it is */
    size_t number;    /* of a message, from 1; 0 for a member */
    const Json *value;
    Hash hash;        /* the same wherever the marks for a provider's cache stand */
    bool sent_before; /* see conversation_compare() */
} ConversationPart;

typedef struct {
    const char *model;            /* NULL if it names none */
    LIST(ConversationPart) parts; /* the members, and then the messages */
    size_t messages;
} Conversation;

/* `body` is an object, which the result shares. */
Conversation conversation_read(Arena *arena, const Json *body);
/* Marks the parts that an earlier request to the same model held too. Says whether this conversation goes on
 * from that one, having its last message. */
bool conversation_compare(Conversation *conversation, const Conversation *earlier);
/* All that a part says, as lines of text. */
Bytes conversation_part_text(Arena *arena, const ConversationPart *part);
/* Which model is asked, and how the last message starts. Its time does not grow with the conversation. */
const char *conversation_sentence(Arena *arena, const Json *body, const char *profile);
