#include "runner/agent/escapes.h"

#include <string.h>

#define CSI "\033["
#define REPLACEMENT "\xef\xbf\xbd"
enum { BEL = 0x07, SHIFT_OUT = 0x0e, SHIFT_IN = 0x0f, CAN = 0x18, SUB = 0x1a, ESC = 0x1b, DEL = 0x7f };
enum { C1_LAST = 0x9f, NUMBERS_MAX = 32, NUMBER_MAX = 9999, ABSENT = -1, KEYBOARD_FLAGS = 31 };

typedef struct {
    char prefix, intermediate, final; /* the first two may be 0 */
    int numbers[NUMBERS_MAX];
    bool after_colon[NUMBERS_MAX];
    size_t count;
} Sequence;

static const struct {
    int number;
    bool usually_on;
    bool for_input; /* it changes what the terminal sends */
    bool reports;   /* the terminal then sends more than keys */
    bool alternate;
} modes[] = {
    {1, .for_input = true}, /* application cursor keys */
    {5},                    /* reverse video, as a visual bell */
    {7, .usually_on = true},
    {12},
    {25, .usually_on = true}, /* the cursor shows */
    {47, .alternate = true},
    {69},                                       /* left and right margins */
    {1000, .for_input = true, .reports = true}, /* the mouse */
    {1002, .for_input = true, .reports = true},
    {1003, .for_input = true, .reports = true},
    {1004, .for_input = true, .reports = true}, /* focus */
    {1006, .for_input = true},                  /* how the mouse is reported */
    {1007, .for_input = true},
    {1015, .for_input = true},
    {1047, .alternate = true},
    {1049, .alternate = true},
    {2004, .for_input = true},                  /* bracketed paste */
    {2026},                                     /* synchronised drawing */
    {2027},                                     /* grapheme clusters */
    {2031, .for_input = true, .reports = true}, /* light or dark */
};

static int number_at(const Sequence *sequence, size_t index, int fallback) {
    return index < sequence->count && sequence->numbers[index] != ABSENT ? sequence->numbers[index]
                                                                         : fallback;
}

static void sequence_write(const Sequence *sequence, Buffer *out) {
    buffer_append_text(out, CSI);
    if (sequence->prefix)
        buffer_append_byte(out, sequence->prefix);
    for (size_t i = 0; i < sequence->count; i++) {
        if (i > 0)
            buffer_append_byte(out, sequence->after_colon[i] ? ':' : ';');
        if (sequence->numbers[i] != ABSENT)
            buffer_printf(out, "%d", sequence->numbers[i]);
    }
    if (sequence->intermediate)
        buffer_append_byte(out, sequence->intermediate);
    buffer_append_byte(out, sequence->final);
}

static bool sequence_parse(Bytes body, char final, Sequence *sequence) {
    *sequence = (Sequence){.final = final};
    size_t at = 0;
    if (body.size > 0 && body.data[0] >= '<')
        sequence->prefix = body.data[at++];
    if (body.size > at && body.data[body.size - 1] < '0')
        sequence->intermediate = body.data[--body.size];
    if (at < body.size)
        sequence->numbers[sequence->count++] = ABSENT;
    for (; at < body.size; at++) {
        char byte = body.data[at];
        if (byte >= '0' && byte <= '9') {
            int number = number_at(sequence, sequence->count - 1, 0) * 10 + (byte - '0');
            sequence->numbers[sequence->count - 1] = number < NUMBER_MAX ? number : NUMBER_MAX;
        } else if ((byte == ';' || (byte == ':' && final == 'm')) && sequence->count < NUMBERS_MAX) {
            sequence->after_colon[sequence->count] = byte == ':';
            sequence->numbers[sequence->count++] = ABSENT;
        } else {
            return false;
        }
    }
    return true;
}

/* The Linux console stops reading UTF-8 at 11 or 12, and then takes parts of characters for controls. */
static void style(Escapes *escapes, const Sequence *sequence, Buffer *out) {
    for (size_t i = 0; i < sequence->count; i++) {
        int number = number_at(sequence, i, 0);
        if (sequence->after_colon[i])
            continue;
        if (number == 11 || number == 12)
            return;
        bool colour = number == 38 || number == 48 || number == 58;
        if (colour && i + 1 < sequence->count && !sequence->after_colon[i + 1])
            i += number_at(sequence, i + 1, 0) == 2 ? 4 : number_at(sequence, i + 1, 0) == 5 ? 2 : 0;
    }
    escapes->styled = true;
    sequence_write(sequence, out);
}

static void erase_screen(Escapes *escapes, const Sequence *sequence, Buffer *out) {
    enum { SCROLLBACK = 3 };
    int part = number_at(sequence, 0, 0);
    if (part < SCROLLBACK || (part == SCROLLBACK && escapes->interactive))
        sequence_write(sequence, out);
}

static void set_margins(Escapes *escapes, const Sequence *sequence, Buffer *out) {
    escapes->margins = sequence->count > 0;
    sequence_write(sequence, out);
}

static void set_cursor_style(Escapes *escapes, const Sequence *sequence, Buffer *out) {
    escapes->cursor_style = (unsigned)number_at(sequence, 0, 0);
    sequence_write(sequence, out);
}

static void set_insertion(Escapes *escapes, const Sequence *sequence, Buffer *out) {
    if (number_at(sequence, 0, 0) != 4)
        return;
    escapes->inserting = sequence->final == 'h';
    sequence_write(sequence, out);
}

/* COUNT(modes) for one that may not be set. */
static size_t mode_index(const Escapes *escapes, int number) {
    size_t i = 0;
    while (i < COUNT(modes) && (modes[i].number != number || (modes[i].for_input && !escapes->interactive)))
        i++;
    return i;
}

static void set_modes(Escapes *escapes, const Sequence *sequence, Buffer *out) {
    bool on = sequence->final == 'h';
    for (size_t i = 0; i < sequence->count; i++) {
        size_t index = mode_index(escapes, sequence->numbers[i]);
        if (index == COUNT(modes))
            continue;
        if (modes[index].alternate)
            escapes->alternate = on ? (unsigned)modes[index].number : 0;
        else if (on != modes[index].usually_on)
            escapes->modes_changed |= UINT64_C(1) << index;
        else
            escapes->modes_changed &= ~(UINT64_C(1) << index);
        escapes->solicited |= on && modes[index].reports;
        buffer_printf(out, CSI "?%d%c", modes[index].number, sequence->final);
    }
}

static void ask(Escapes *escapes, const Sequence *sequence, Buffer *out) {
    escapes->solicited = true;
    sequence_write(sequence, out);
}

/* With a number, some of these are answers, which a terminal may echo or act on. */
static void ask_plainly(Escapes *escapes, const Sequence *sequence, Buffer *out) {
    if (number_at(sequence, 0, 0) == 0)
        ask(escapes, sequence, out);
}

static void ask_status(Escapes *escapes, const Sequence *sequence, Buffer *out) {
    enum { STATUS = 5, POSITION = 6, LIGHT_OR_DARK = 996 };
    int what = number_at(sequence, 0, 0);
    if (what != POSITION && what != (sequence->prefix ? LIGHT_OR_DARK : STATUS))
        return;
    escapes->status_queries += what == STATUS;
    ask(escapes, sequence, out);
}

/* The agent must not hear of a mode that it cannot have. */
static void ask_mode(Escapes *escapes, const Sequence *sequence, Buffer *out) {
    if (mode_index(escapes, number_at(sequence, 0, 0)) < COUNT(modes))
        ask(escapes, sequence, out);
}

static void set_other_keys(Escapes *escapes, const Sequence *sequence, Buffer *out) {
    if (number_at(sequence, 0, 0) != 4 || number_at(sequence, 1, 0) > 2 || sequence->after_colon[1])
        return;
    escapes->other_keys = (unsigned)number_at(sequence, 1, 0);
    sequence_write(sequence, out);
}

static void keyboard_push(Escapes *escapes, const Sequence *sequence, Buffer *out) {
    KeyboardStack *stack = &escapes->keyboards[escapes->alternate != 0];
    unsigned flags = (unsigned)number_at(sequence, 0, 0) & KEYBOARD_FLAGS;
    bool full = stack->depth == KEYBOARD_DEPTH_MAX;
    stack->depth += !full;
    stack->flags[stack->depth - 1] = flags;
    escapes->solicited = true; /* a key's release may be reported */
    buffer_printf(out, CSI "%c%uu", full ? '=' : '>', flags);
}

/* What lies beneath the agent's entries is the shell's, so it is neither popped nor changed. */
static void keyboard_pop(Escapes *escapes, const Sequence *sequence, Buffer *out) {
    KeyboardStack *stack = &escapes->keyboards[escapes->alternate != 0];
    size_t count = (size_t)number_at(sequence, 0, 1);
    count = count < stack->depth ? count : stack->depth;
    stack->depth -= count;
    if (count > 0)
        buffer_printf(out, CSI "<%zuu", count);
}

static void keyboard_set(Escapes *escapes, const Sequence *sequence, Buffer *out) {
    enum { ADD = 2, REMOVE = 3 };
    KeyboardStack *stack = &escapes->keyboards[escapes->alternate != 0];
    if (stack->depth == 0)
        keyboard_push(escapes, &(Sequence){0}, out);
    unsigned *flags = &stack->flags[stack->depth - 1];
    unsigned given = (unsigned)number_at(sequence, 0, 0) & KEYBOARD_FLAGS;
    int how = number_at(sequence, 1, 1);
    *flags = how == ADD ? *flags | given : how == REMOVE ? *flags & ~given : given;
    buffer_printf(out, CSI "=%uu", *flags);
}

static const struct {
    const char *finals;
    size_t numbers_max;
    void (*pass)(Escapes *escapes, const Sequence *sequence, Buffer *out); /* NULL passes it as it is */
    char prefix, intermediate;
    bool for_input;
} sequences[] = {
    {"m", NUMBERS_MAX, style},
    {"@ABCDEFGIKLMPSTXZ`abde", 1}, /* moving, inserting, erasing, scrolling and repeating */
    {"Hfs", 2},
    {"u", 0},
    {"J", 1, erase_screen},
    {"r", 2, set_margins},
    {"q", 1, set_cursor_style, .intermediate = ' '},
    {"hl", 1, set_insertion},
    {"hl", NUMBERS_MAX, set_modes, '?'},
    {"c", 1, ask_plainly, .for_input = true}, /* what kind of terminal it is */
    {"cq", 1, ask_plainly, '>', .for_input = true},
    {"n", 1, ask_status, .for_input = true},
    {"n", 1, ask_status, '?', .for_input = true},
    {"p", 1, ask_mode, '?', '$', .for_input = true},
    {"m", 2, set_other_keys, '>', .for_input = true},
    {"u", 0, ask, '?', .for_input = true},
    {"u", 1, keyboard_push, '>', .for_input = true},
    {"u", 1, keyboard_pop, '<', .for_input = true},
    {"u", 2, keyboard_set, '=', .for_input = true},
};

static void control_sequence_end(Escapes *escapes, char final, Buffer *out) {
    Sequence sequence;
    if (escapes->spoiled || !sequence_parse((Bytes){escapes->body, escapes->size}, final, &sequence))
        return;
    for (size_t i = 0; i < COUNT(sequences); i++) {
        if (sequences[i].prefix != sequence.prefix || sequences[i].intermediate != sequence.intermediate ||
            !strchr(sequences[i].finals, final) || sequence.count > sequences[i].numbers_max ||
            (sequences[i].for_input && !escapes->interactive))
            continue;
        if (sequences[i].pass)
            sequences[i].pass(escapes, &sequence, out);
        else
            sequence_write(&sequence, out);
        return;
    }
}

/* Of all commands, only the questions about the default colours pass, by which a program picks its theme. */
static void command_end(Escapes *escapes, const char *terminator, Buffer *out) {
    Bytes body = {escapes->body, escapes->size};
    if (escapes->spoiled || !escapes->interactive || !(bytes_is(body, "10;?") || bytes_is(body, "11;?")))
        return;
    escapes->solicited = true;
    buffer_printf(out, "\033]%.*s%s", BYTES_FORMAT(body), terminator);
}

static void graphics_set(Escapes *escapes, bool on, Buffer *out) {
    escapes->graphics = on;
    escapes->styled = true;
    buffer_append_text(out, on ? "\033(0" : "\033(B");
}

static void begin(Escapes *escapes, EscapeState state) {
    escapes->state = state;
    escapes->size = 0;
    escapes->spoiled = false;
}

static void collect(Escapes *escapes, unsigned char byte) {
    if (escapes->size < sizeof escapes->body)
        escapes->body[escapes->size++] = (char)byte;
    else
        escapes->spoiled = true;
}

static void escape_end(Escapes *escapes, char final, Buffer *out) {
    Bytes between = {escapes->body, escapes->size};
    escapes->state = IN_TEXT;
    if (bytes_is(between, "(") && (final == '0' || final == 'B'))
        graphics_set(escapes, final == '0', out);
    if (bytes_is(between, ")"))
        escapes->shifts_to_graphics = final == '0';
    if (between.size > 0)
        return;
    if (final == '[' || final == ']') {
        begin(escapes, final == '[' ? IN_CONTROL_SEQUENCE : IN_COMMAND);
    } else if (strchr("PX^_k", final)) { /* k is a title in screen and tmux */
        begin(escapes, IN_OTHER_STRING);
    } else if (strchr("78DEM", final)) {
        buffer_printf(out, "\033%c", final);
    } else if (strchr("=>", final) && escapes->interactive) {
        escapes->keypad = final == '=';
        buffer_printf(out, "\033%c", final);
    }
}

/* A shift is passed on as a choice of characters, since it too takes the Linux console out of UTF-8. */
static void control(Escapes *escapes, unsigned char byte, Buffer *out) {
    if (byte >= BEL && byte <= '\r')
        buffer_append_byte(out, (char)byte);
    else if (byte == SHIFT_OUT && escapes->shifts_to_graphics)
        graphics_set(escapes, true, out);
    else if (byte == SHIFT_IN && escapes->graphics)
        graphics_set(escapes, false, out);
}

static void character_continue(Escapes *escapes, unsigned char byte, Buffer *out) {
    collect(escapes, byte);
    unsigned char first = (unsigned char)escapes->body[0];
    if (escapes->size < (first >= 0xf0 ? 4U : first >= 0xe0 ? 3U : first >= 0xc0 ? 2U : 1U))
        return;
    Bytes character = {escapes->body, escapes->size};
    uint32_t code_point = 0;
    if (utf8_decode(character, &code_point) != character.size)
        buffer_append_text(out, REPLACEMENT);
    else if (code_point > C1_LAST)
        buffer_append(out, character);
    escapes->state = IN_TEXT;
}

static void take(Escapes *escapes, unsigned char byte, Buffer *out) {
    if (escapes->state == IN_CHARACTER) {
        if ((byte & 0xc0) == 0x80) {
            character_continue(escapes, byte, out);
            return;
        }
        buffer_append_text(out, REPLACEMENT);
        escapes->state = IN_TEXT;
    }
    bool in_string = escapes->state == IN_COMMAND || escapes->state == IN_OTHER_STRING;
    bool before_final =
        escapes->state != IN_TEXT && byte >= ' ' && byte < (escapes->state == IN_ESCAPE ? '0' : '@');
    if (byte == ESC || byte == CAN || byte == SUB) {
        if (byte == ESC && escapes->state == IN_COMMAND)
            command_end(escapes, "\033\\", out);
        begin(escapes, byte == ESC ? IN_ESCAPE : IN_TEXT);
    } else if (escapes->state == IN_COMMAND && byte == BEL) {
        command_end(escapes, "\a", out);
        escapes->state = IN_TEXT;
    } else if (in_string || before_final) {
        collect(escapes, byte);
    } else if (byte < ' ' || byte == DEL) {
        control(escapes, byte, out);
    } else if (byte > DEL) {
        begin(escapes, IN_CHARACTER);
        character_continue(escapes, byte, out);
    } else if (escapes->state == IN_TEXT) {
        buffer_append_byte(out, (char)byte);
    } else if (escapes->state == IN_ESCAPE) {
        escape_end(escapes, (char)byte, out);
    } else {
        control_sequence_end(escapes, (char)byte, out);
        escapes->state = IN_TEXT;
    }
}

void escapes_filter(Escapes *escapes, Bytes input, Buffer *out) {
    for (size_t i = 0; i < input.size; i++)
        take(escapes, (unsigned char)input.data[i], out);
}

static void modes_write(const Escapes *escapes, bool as_changed, Buffer *out) {
    for (size_t i = 0; i < COUNT(modes); i++)
        if (escapes->modes_changed >> i & 1)
            buffer_printf(out, CSI "?%d%c", modes[i].number, modes[i].usually_on != as_changed ? 'h' : 'l');
}

void escapes_undo(const Escapes *escapes, Buffer *out) {
    const KeyboardStack *keyboards = escapes->keyboards;
    if (keyboards[1].depth > 0)
        buffer_printf(out, "%s" CSI "<%zuu", escapes->alternate ? "" : CSI "?1049h", keyboards[1].depth);
    if (keyboards[1].depth > 0 || escapes->alternate)
        buffer_printf(out, CSI "?%ul", escapes->alternate ? escapes->alternate : 1049);
    if (keyboards[0].depth > 0)
        buffer_printf(out, CSI "<%zuu", keyboards[0].depth);
    modes_write(escapes, false, out);
    /* Setting the margins moves the cursor. Restoring a cursor brings its style and characters back too. */
    buffer_append_text(out, escapes->margins ? "\0337" CSI "r\0338" : "");
    buffer_append_text(out, escapes->other_keys ? CSI ">4m" : "");
    buffer_append_text(out, escapes->cursor_style ? CSI "0 q" : "");
    buffer_append_text(out, escapes->keypad ? "\033>" : "");
    buffer_append_text(out, escapes->inserting ? CSI "4l" : "");
    buffer_append_text(out, escapes->styled ? CSI "m\033(B" : "");
}

static void keyboard_restore(const KeyboardStack *stack, Buffer *out) {
    for (size_t i = 0; i < stack->depth; i++)
        buffer_printf(out, CSI ">%uu", stack->flags[i]);
}

void escapes_redo(const Escapes *escapes, Buffer *out) {
    keyboard_restore(&escapes->keyboards[0], out);
    if (escapes->alternate) {
        buffer_printf(out, CSI "?%uh", escapes->alternate);
        keyboard_restore(&escapes->keyboards[1], out);
    }
    modes_write(escapes, true, out);
    if (escapes->other_keys)
        buffer_printf(out, CSI ">4;%um", escapes->other_keys);
    if (escapes->cursor_style)
        buffer_printf(out, CSI "%u q", escapes->cursor_style);
    buffer_append_text(out, escapes->keypad ? "\033=" : "");
    buffer_append_text(out, escapes->inserting ? CSI "4h" : "");
}
