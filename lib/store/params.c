#include "lib/store/params.h"

#include "lib/store/connection.h"

#include <endian.h>
#include <string.h>

#define BYTEA_OID 17

Param param_text(const char *text) {
    return text ? (Param){.kind = PARAM_TEXT, .text = text} : (Param){0};
}

Param param_int(int64_t number) {
    return (Param){.kind = PARAM_INT, .number = number};
}

Param param_int_or_null(int64_t number) {
    return number ? param_int(number) : (Param){0};
}

Param param_bytes(Bytes bytes) {
    return bytes.data ? (Param){.kind = PARAM_BYTES, .bytes = bytes} : (Param){0};
}

Param param_hash(Hash hash) {
    return hash_present(hash) ? (Param){.kind = PARAM_HASH, .hash = hash} : (Param){0};
}

Param param_texts(Texts texts) {
    return (Param){.kind = PARAM_TEXTS, .texts = texts};
}

Param param_array(ParamArray array) {
    return (Param){.kind = PARAM_ARRAY, .array = array};
}

Param param_reason(Reason reason) {
    return param_text(reason > REASON_OK ? reason_name(reason) : NULL);
}

Param param_itself(Param param) {
    return param;
}

void arrays_add_row(Arena *arena, Param *arrays, Params values) {
    for (size_t i = 0; i < values.count; i++) {
        arrays[i].kind = PARAM_ARRAY;
        PUSH(arena, &arrays[i].array, values.items[i]);
    }
}

static bool is_bytea(const Param *param) {
    return param->kind == PARAM_BYTES || param->kind == PARAM_HASH;
}

static bool is_binary(const Param *param) {
    for (size_t i = 0; param->kind == PARAM_ARRAY && i < param->array.count; i++)
        if (is_bytea(&param->array.items[i]))
            return true;
    return is_bytea(param);
}

static Bytes content_of(const Param *param) {
    if (param->kind == PARAM_HASH)
        return (Bytes){(const char *)param->hash.bytes, HASH_SIZE};
    return param->kind == PARAM_TEXT ? bytes_of(param->text) : param->bytes;
}

static void append_word(Buffer *out, uint32_t word) {
    uint32_t encoded = htobe32(word);
    buffer_append(out, (Bytes){(const char *)&encoded, sizeof encoded});
}

/* The form that array_recv() reads: dimensions, flags, element type, length, lower bound, then each element.
 */
static void write_binary_array(Buffer *out, ParamArray array) {
    const uint32_t header[] = {1, 0, BYTEA_OID, (uint32_t)array.count, 1};
    for (size_t i = 0; i < COUNT(header); i++)
        append_word(out, header[i]);
    for (size_t i = 0; i < array.count; i++) {
        if (array.items[i].kind == PARAM_NULL) {
            append_word(out, UINT32_MAX);
            continue;
        }
        Bytes content = content_of(&array.items[i]);
        append_word(out, (uint32_t)content.size);
        buffer_append(out, content);
    }
}

static void write_quoted(Buffer *out, const char *text) {
    buffer_append_byte(out, '"');
    while (*text) {
        size_t plain = strcspn(text, "\"\\");
        buffer_append(out, (Bytes){text, plain});
        text += plain;
        if (*text) {
            buffer_append_byte(out, '\\');
            buffer_append_byte(out, *text++);
        }
    }
    buffer_append_byte(out, '"');
}

static void write_texts(Buffer *out, Texts texts) {
    buffer_append_byte(out, '{');
    for (size_t i = 0; i < texts.count; i++) {
        if (i > 0)
            buffer_append_byte(out, ',');
        if (texts.items[i])
            write_quoted(out, texts.items[i]);
        else
            buffer_append_text(out, "NULL");
    }
    buffer_append_byte(out, '}');
}

/* Arrays cannot be ragged, so a list inside an array travels as text, for the statement to cast. */
static void write_nested_texts(Buffer *out, Texts texts) {
    AUTO_BUFFER Buffer inner = buffer_new(BUFFER_ROOMY);
    write_texts(&inner, texts);
    write_quoted(out, buffer_bytes(&inner).data);
}

static void write_text_array(Buffer *out, ParamArray array) {
    buffer_append_byte(out, '{');
    for (size_t i = 0; i < array.count; i++) {
        const Param *item = &array.items[i];
        if (i > 0)
            buffer_append_byte(out, ',');
        if (item->kind == PARAM_TEXT)
            write_quoted(out, item->text);
        else if (item->kind == PARAM_INT)
            buffer_printf(out, "%ld", item->number);
        else if (item->kind == PARAM_TEXTS)
            write_nested_texts(out, item->texts);
        else
            buffer_append_text(out, "NULL");
    }
    buffer_append_byte(out, '}');
}

static Bytes encode_array(Arena *arena, const Param *param) {
    AUTO_BUFFER Buffer out = buffer_new(BUFFER_ROOMY);
    if (param->kind == PARAM_TEXTS)
        write_texts(&out, param->texts);
    else if (is_binary(param))
        write_binary_array(&out, param->array);
    else
        write_text_array(&out, param->array);
    return buffer_take(&out, arena);
}

static Bytes encode(Arena *arena, const Param *param) {
    switch (param->kind) {
    case PARAM_NULL:
        return (Bytes){0};
    case PARAM_INT:
        return bytes_of(text_format(arena, "%ld", param->number));
    case PARAM_TEXTS:
    case PARAM_ARRAY:
        return encode_array(arena, param);
    default:
        return bytes_copy(arena, content_of(param));
    }
}

EncodedParams params_encode(Arena *arena, Params params) {
    EncodedParams encoded = {
        .count = (int)params.count,
        .values = NEW_ARRAY(arena, const char *, params.count),
        .lengths = NEW_ARRAY(arena, int, params.count),
        .formats = NEW_ARRAY(arena, int, params.count),
    };
    for (size_t i = 0; i < params.count; i++) {
        Bytes value = encode(arena, &params.items[i]);
        encoded.values[i] = value.data;
        encoded.lengths[i] = (int)value.size;
        encoded.formats[i] = is_binary(&params.items[i]);
    }
    return encoded;
}
