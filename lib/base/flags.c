#include "lib/base/flags.h"

#include "lib/base/clock.h"
#include "lib/base/version.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const Flag *flag;
    void *target;
    bool from_environment;
    bool given;
} Slot;

typedef LIST(Slot) Slots;

static bool parse_number(Arena *arena, const char *text, int64_t *number) {
    size_t digits = strspn(text, "0123456789");
    const char *units = "KMG", *unit = text[digits] ? strchr(units, toupper((uint8_t)text[digits])) : NULL;
    if (text[digits] && (!unit || text[digits + 1]))
        return false;
    int64_t scale = unit ? KIB << (10 * (unit - units)) : 1;
    return text_to_int(text_from(arena, (Bytes){text, digits}), number) &&
           !__builtin_mul_overflow(*number, scale, number);
}

static Result store(Arena *arena, const Slot *slot, const char *value) {
    switch (slot->flag->type) {
    case FLAG_SWITCH:
        *(bool *)slot->target = texts_contain(TEXTS("1", "true", "yes"), value);
        if (!*(bool *)slot->target && !texts_contain(TEXTS("0", "false", "no"), value))
            return fail(REASON_USAGE, "\"%s\" is neither true nor false", value);
        break;
    case FLAG_TEXT:
        *(const char **)slot->target = value;
        break;
    case FLAG_TEXTS:
        PUSH(arena, (Texts *)slot->target, value);
        break;
    case FLAG_NUMBER:
        if (!parse_number(arena, value, slot->target))
            return fail(REASON_USAGE, "\"%s\" is not a whole number such as 20 or 64M", value);
        break;
    case FLAG_DURATION: {
        Result result = duration_parse(value, slot->target);
        return failed(result) ? fail(REASON_USAGE, "%s", result.message) : result;
    }
    case FLAG_TIME:
        if (succeeded(duration_parse(value, slot->target)))
            *(int64_t *)slot->target = wall_ms() - *(int64_t *)slot->target;
        else if (failed(time_parse(value, slot->target)))
            return fail(REASON_USAGE,
                        "\"%s\" is neither a time such as 2026-01-31T09:30:00Z nor an age such as 15m or 2d",
                        value);
        break;
    }
    return ok();
}

/* A variable or a fallback, where one text may hold a whole list. */
static Result store_joined(Arena *arena, const Slot *slot, const char *value) {
    if (slot->flag->type != FLAG_TEXTS)
        return store(arena, slot, value);
    for (Bytes rest = bytes_of(value), part; bytes_split(&rest, ',', &part);)
        TRY(store(arena, slot, text_from(arena, bytes_trim(part))));
    return ok();
}

static Result fill_absent(Arena *arena, const Slot *slot) {
    char *variable = text_format(arena, "CAPGATE_%s", slot->flag->name);
    for (char *at = variable; *at; at++)
        *at = (char)(*at == '-' ? '_' : toupper((uint8_t)*at));
    const char *value = slot->from_environment ? getenv(variable) : NULL;
    if (value && *value)
        return in_context(store_joined(arena, slot, value), "%s", variable);
    if (slot->flag->fallback)
        return store_joined(arena, slot, slot->flag->fallback);
    if (slot->flag->required)
        return fail(REASON_USAGE, "--%s is required", slot->flag->name);
    return ok();
}

static Result unknown_flag(Arena *arena, Slots slots, const char *word) {
    Texts names = {0};
    for (size_t i = 0; i < slots.count; i++)
        PUSH(arena, &names, slots.items[i].flag->name);
    const char *nearest = texts_nearest(names, word);
    if (nearest)
        return fail(REASON_USAGE, "unknown flag %s; did you mean --%s?", word, nearest);
    return fail(REASON_USAGE, "unknown flag %s", word);
}

/* Takes the flag at line.items[*at], and its value. */
static Result take_flag(Arena *arena, Slots slots, Texts line, size_t *at) {
    const char *word = line.items[*at], *equals = strchrnul(word, '=');
    const char *name = text_from(arena, (Bytes){word, (size_t)(equals - word)});
    Slot *slot = NULL;
    for (size_t i = 0; i < slots.count && !slot; i++)
        if (text_starts_with(name, "--") && text_equal(name + 2, slots.items[i].flag->name))
            slot = &slots.items[i];
    if (!slot)
        return unknown_flag(arena, slots, name);
    const char *value = *equals ? equals + 1 : "true";
    if (!*equals && slot->flag->type != FLAG_SWITCH) {
        if (*at + 1 == line.count)
            return fail(REASON_USAGE, "%s needs a value", name);
        value = line.items[++*at];
    }
    slot->given = true;
    return in_context(store(arena, slot, value), "%s", name);
}

static bool asks_for_help(Texts line) {
    for (size_t i = 0; i < line.count && !text_equal(line.items[i], "--"); i++)
        if (text_equal(line.items[i], "--help") || text_equal(line.items[i], "-h"))
            return true;
    return false;
}

Result flags_parse(Arena *arena, Texts line, const FlagGroup *groups, size_t group_count,
                   Arguments *arguments) {
    *arguments = (Arguments){.help = asks_for_help(line)};
    if (arguments->help)
        return ok();
    Slots slots = {0};
    for (const FlagGroup *group = groups; group < groups + group_count; group++)
        for (const Flag *flag = group->flags; flag && flag->name; flag++)
            PUSH(arena, &slots, (Slot){flag, (char *)group->options + flag->offset, group->from_environment});

    bool flags_ended = false;
    for (size_t at = 0; at < line.count; at++) {
        const char *word = line.items[at];
        if (flags_ended || word[0] != '-' || word[1] == '\0')
            PUSH(arena, &arguments->words, word);
        else if (text_equal(word, "--"))
            flags_ended = true;
        else
            TRY(take_flag(arena, slots, line, &at));
    }
    for (size_t i = 0; i < slots.count; i++)
        if (!slots.items[i].given)
            TRY(fill_absent(arena, &slots.items[i]));
    return ok();
}

void flags_describe(Buffer *help, const Flag *flags) {
    const size_t column = 28;
    for (const Flag *flag = flags; flag && flag->name; flag++) {
        size_t start = help->size;
        buffer_printf(help, "  --%s", flag->name);
        if (flag->placeholder && *flag->placeholder)
            buffer_printf(help, " %s", flag->placeholder);
        size_t width = help->size - start;
        if (width + 2 > column) {
            buffer_append_byte(help, '\n');
            width = 0;
        }
        buffer_printf(help, "%*s%s", (int)(column - width), "", flag->help ? flag->help : "");
        if (flag->type == FLAG_TEXTS)
            buffer_append_text(help, " May be repeated.");
        if (flag->fallback)
            buffer_printf(help, " Default: %s.", flag->fallback);
        buffer_append_text(help, flag->required ? " Required.\n" : "\n");
    }
}

void flag_add(Arena *arena, Texts *line, const char *name, const char *value) {
    if (value)
        PUSH(arena, line, text_format(arena, "--%s=%s", name, value));
}

void flags_parse_daemon(Arena *arena, int argc, char **argv, const char *summary, const Flag *flags,
                        void *options) {
    const char *program = program_invocation_short_name;
    Texts line = {(const char **)argv + 1, argc > 0 ? (size_t)argc - 1 : 0};
    if (line.count == 1 && text_equal(line.items[0], "--version")) {
        printf("%s %s (%s)\n", program, CAPGATE_VERSION, capgate_commit);
        exit(0);
    }
    Arguments arguments;
    Result result = flags_parse(arena, line, &(FlagGroup){flags, options, true}, 1, &arguments);
    if (succeeded(result) && arguments.words.count > 0)
        result = fail(REASON_USAGE, "unexpected argument \"%s\"", arguments.words.items[0]);
    if (failed(result)) {
        fprintf(stderr, "%s: %s\nSee %s --help.\n", program, result.message, program);
        exit(2);
    }
    if (!arguments.help)
        return;
    Buffer help = buffer_new(BUFFER_ROOMY);
    flags_describe(&help, flags);
    printf("Usage: %s [FLAG]...\n\n%s\n\nFlags (--some-flag is also the variable CAPGATE_SOME_FLAG):\n%s",
           program, summary, buffer_bytes(&help).data);
    buffer_free(&help);
    exit(0);
}
