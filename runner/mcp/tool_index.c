#include "runner/mcp/tool_index.h"

#include "lib/base/map.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

enum {
    WORD_BYTES_MAX = 40,
    DESCRIPTION_BYTES_MAX = 1000,
    ARGUMENTS_MAX = 40,
    QUERY_WORDS_MAX = 32,
    PREFIX_MIN = 4
};

/* Where a word stands. The summary is a description's first sentence or line. */
typedef enum { IN_NAME, IN_SUMMARY, IN_DESCRIPTION, IN_ARGUMENTS, PLACE_COUNT } Place;
static const double place_weights[PLACE_COUNT] = {2, 1.5, 0.7, 0.4};
/* For a word that only means the same as the query's, or only begins like it. */
static const double synonym_weight = 0.7, prefix_weight = 0.4;
/* For a tool that deletes, when the query does not speak of that. */
static const double unasked_weight = 0.6;

typedef struct {
    uint32_t tool;
    uint32_t places; /* bits of Place */
} Posting;

typedef struct {
    const char *stem;
    const char *word; /* as first met */
    LIST(Posting) postings;
    size_t names;
} Term;

typedef struct {
    uint32_t terms[PLACE_COUNT];
} Lengths;

struct ToolIndex {
    Arena *arena;
    ToolEntries tools;
    Lengths *lengths;
    Map *by_name;
    Map *terms; /* by stem */
};

static const char *const fillers[] = {"a",  "an",   "the",  "of",   "to",   "for", "in", "on",
                                      "by", "from", "with", "and",  "or",   "is",  "it", "i",
                                      "at", "that", "this", "some", "tool", "how", "do", NULL};

enum { DELETING = 1 };
static const char *const synonyms[][9] = {
    {"create", "add", "new", "make", "open", "post", "insert", "invite"},
    [DELETING] = {"delete", "remove", "destroy", "drop", "erase"},
    {"get", "read", "fetch", "show", "retrieve", "view", "download"},
    {"update", "edit", "change", "modify", "set", "patch", "rename", "close"},
    {"list", "all", "show", "enumerate"},
    {"search", "find", "query", "lookup"},
    {"cancel", "stop", "abort"},
    {"run", "execute", "start", "trigger", "dispatch"},
    {"repository", "repo"},
    {"organization", "organisation", "org"},
    {"directory", "folder", "dir"},
    {"file", "content"},
    {"pull", "pr"},
    {"email", "mail"},
    {"authenticated", "current", "my", "me"},
};

static bool drop_ending(char *word, const char *ending, size_t least) {
    if (!text_ends_with(word, ending) || strlen(word) < strlen(ending) + least)
        return false;
    word[strlen(word) - strlen(ending)] = '\0';
    return true;
}

/* Enough of English for "creates", "creating" and "created" to meet "create". */
static const char *stem_of(Arena *arena, const char *word) {
    char *stem = text_copy(arena, word);
    if (!text_ends_with(stem, "ss") && !text_ends_with(stem, "us"))
        drop_ending(stem, "s", 2);
    if (drop_ending(stem, "ing", 3) || drop_ending(stem, "ed", 3)) {
        size_t size = strlen(stem);
        if (size > 3 && stem[size - 1] == stem[size - 2] && !strchr("lsz", stem[size - 1]))
            stem[size - 1] = '\0';
    } else {
        drop_ending(stem, "e", 3);
    }
    if (strlen(stem) > 3 && text_ends_with(stem, "y"))
        stem[strlen(stem) - 1] = 'i';
    return stem;
}

typedef enum { LETTER_NONE, LETTER_LOWER, LETTER_UPPER, LETTER_IDEOGRAPH } LetterKind;

typedef struct {
    LetterKind kind;
    uint32_t point;
    size_t size;
} Letter;

static Letter letter_at(Bytes text, size_t at) {
    Letter letter = {0};
    letter.size = at < text.size ? utf8_decode(bytes_slice(text, at, 4), &letter.point) : 0;
    utf8proc_category_t category = utf8proc_category((utf8proc_int32_t)letter.point);
    if (letter.size > 0 && category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_ND)
        letter.kind = category == UTF8PROC_CATEGORY_LU ? LETTER_UPPER
                      : letter.point >= 0x2e80         ? LETTER_IDEOGRAPH
                                                       : LETTER_LOWER;
    letter.size += letter.size == 0;
    return letter;
}

static void add_word(Arena *arena, Bytes written, Texts *words) {
    if (written.size == 0 || written.size > WORD_BYTES_MAX)
        return;
    char lower[4 * WORD_BYTES_MAX + 1];
    size_t size = 0;
    for (size_t at = 0; at < written.size;) {
        Letter letter = letter_at(written, at);
        size += utf8_encode((uint32_t)utf8proc_tolower((utf8proc_int32_t)letter.point), lower + size);
        at += letter.size;
    }
    lower[size] = '\0';
    if (name_index(fillers, lower) < 0)
        PUSH(arena, words, text_copy(arena, lower));
}

/* Splits at punctuation and at changes of case: "getHTTPLog" has get, http and log. With `wholes` it also has
 * gethttplog, so that "github" meets "GitHub". Where no spaces are written, each character is a word. */
static Texts words_of(Arena *arena, Bytes text, bool wholes) {
    Texts words = {0};
    size_t whole = 0, part = 0;
    Letter before = {0}, here = letter_at(text, 0);
    for (size_t at = 0; at <= text.size;) {
        Letter next = letter_at(text, at + here.size);
        bool apart =
            !here.kind || !before.kind || here.kind == LETTER_IDEOGRAPH || before.kind == LETTER_IDEOGRAPH;
        /* The s of "listPRs" starts no word. */
        bool starts_word = next.kind == LETTER_LOWER && next.point != 's' && next.point > '9';
        if (apart || (here.kind == LETTER_UPPER && (before.kind == LETTER_LOWER || starts_word))) {
            if (before.kind)
                add_word(arena, bytes_slice(text, part, at - part), &words);
            if (before.kind && apart && wholes && whole < part)
                add_word(arena, bytes_slice(text, whole, at - whole), &words);
            part = at;
            whole = apart ? at : whole;
        }
        at += here.size;
        before = here;
        here = next;
    }
    return words;
}

static void index_text(ToolIndex *index, Arena *scratch, uint32_t tool, Place place, Bytes text) {
    Texts words = words_of(scratch, text, place != IN_NAME);
    for (size_t i = 0; i < words.count; i++) {
        const char *stem = stem_of(scratch, words.items[i]);
        Term *term = map_get(index->terms, bytes_of(stem));
        if (!term) {
            term = NEW(index->arena, Term);
            *term = (Term){text_copy(index->arena, stem), text_copy(index->arena, words.items[i])};
            map_put(index->terms, bytes_of(stem), term);
        }
        if (term->postings.count == 0 || term->postings.items[term->postings.count - 1].tool != tool)
            PUSH(index->arena, &term->postings, (Posting){tool});
        Posting *posting = &term->postings.items[term->postings.count - 1];
        if (posting->places >> place & 1)
            continue;
        posting->places |= UINT32_C(1) << place;
        index->lengths[tool].terms[place]++;
        term->names += place == IN_NAME;
    }
}

static size_t summary_size(Bytes description) {
    size_t size = 0;
    while (size < description.size && description.data[size] != '\n' &&
           !bytes_starts_with(bytes_slice(description, size, 2), ". "))
        size++;
    return size;
}

ToolIndex *tool_index_new(Arena *arena, ToolEntries tools) {
    ToolIndex *index = NEW(arena, ToolIndex);
    *index = (ToolIndex){arena, tools, NEW_ARRAY(arena, Lengths, tools.count), map_new_in(arena),
                         map_new_in(arena)};
    for (uint32_t i = 0; i < tools.count; i++) {
        AUTO_ARENA Arena *scratch = arena_new();
        Bytes name = bytes_of(json_get_text(tools.items[i], "name"));
        Bytes description = bytes_trim(
            bytes_slice(json_bytes(json_get(tools.items[i], "description")), 0, DESCRIPTION_BYTES_MAX));
        size_t summary = summary_size(description);
        map_put(index->by_name, name, (void *)tools.items[i]);
        index_text(index, scratch, i, IN_NAME, name);
        index_text(index, scratch, i, IN_SUMMARY, bytes_slice(description, 0, summary));
        index_text(index, scratch, i, IN_DESCRIPTION, bytes_slice(description, summary, SIZE_MAX));
        index_text(index, scratch, i, IN_ARGUMENTS, name);
        const Json *arguments = json_find(tools.items[i], "/input/properties");
        for (size_t k = 0; k < json_count(arguments) && k < ARGUMENTS_MAX; k++)
            index_text(index, scratch, i, IN_ARGUMENTS,
                       bytes_slice(arguments->items[k].key, 0, WORD_BYTES_MAX));
    }
    return index;
}

const Json *tool_index_get(const ToolIndex *index, const char *name) {
    return map_get(index->by_name, bytes_of(name));
}

/* How well one tool matches one word of the query, in each place: 0 to 1. */
typedef struct {
    double in[PLACE_COUNT];
} Likeness;

static void note_term(const Term *term, double weight, Likeness *likeness) {
    for (size_t i = 0; term && i < term->postings.count; i++)
        for (Place place = 0; place < PLACE_COUNT; place++) {
            double *known = &likeness[term->postings.items[i].tool].in[place];
            if (term->postings.items[i].places >> place & 1 && *known < weight)
                *known = weight;
        }
}

static void note_word(const ToolIndex *index, Arena *arena, const char *stem, Likeness *likeness) {
    note_term(map_get(index->terms, bytes_of(stem)), 1, likeness);
    for (size_t g = 0; g < COUNT(synonyms); g++) {
        Texts stems = {0};
        for (const char *const *word = synonyms[g]; *word; word++)
            PUSH(arena, &stems, stem_of(arena, *word));
        for (size_t i = 0; texts_contain(stems, stem) && i < stems.count; i++)
            note_term(map_get(index->terms, bytes_of(stems.items[i])), synonym_weight, likeness);
    }
    for (MapCursor at = {0}; strlen(stem) >= PREFIX_MIN && map_next(index->terms, &at);) {
        const Term *term = at.value;
        if (text_starts_with(term->stem, stem) ||
            (at.key.size >= PREFIX_MIN && text_starts_with(stem, term->stem)))
            note_term(term, prefix_weight, likeness);
    }
}

typedef struct {
    size_t tool;
    double score;
    Likeness covered; /* how many of its own words the query has */
} Ranked;

static void score_word(const ToolIndex *index, const char *stem, Ranked *ranked) {
    AUTO_ARENA Arena *arena = arena_new();
    size_t count = index->tools.count;
    Likeness *likeness = NEW_ARRAY(arena, Likeness, count);
    note_word(index, arena, stem, likeness);
    double spread = 0;
    for (size_t i = 0; i < count; i++)
        spread += fmax(fmax(likeness[i].in[IN_NAME], likeness[i].in[IN_SUMMARY]),
                       likeness[i].in[IN_DESCRIPTION] / 4);
    double rarity = log(1 + ((double)count + 1) / (spread + 1));
    for (size_t i = 0; i < count; i++) {
        double best = 0, sum = 0;
        for (Place place = 0; place < PLACE_COUNT; place++) {
            best = fmax(best, likeness[i].in[place] * place_weights[place]);
            sum += place <= IN_SUMMARY ? likeness[i].in[place] * place_weights[place] : 0;
            ranked[i].covered.in[place] += likeness[i].in[place];
        }
        /* A second word of the query is worth more than the same word again. */
        ranked[i].score += rarity * (best + sum / 8);
    }
}

static void demote_deleting(const ToolIndex *index, Arena *arena, Texts stems, Ranked *ranked) {
    Likeness *deleting = NEW_ARRAY(arena, Likeness, index->tools.count);
    for (const char *const *word = synonyms[DELETING]; *word; word++) {
        if (texts_contain(stems, stem_of(arena, *word)))
            return;
        note_term(map_get(index->terms, bytes_of(stem_of(arena, *word))), 1, deleting);
    }
    for (size_t i = 0; i < index->tools.count; i++)
        ranked[i].score *= deleting[i].in[IN_NAME] > 0 ? unasked_weight : 1;
}

static int by_score(const void *left, const void *right) {
    const Ranked *first = left, *second = right;
    if (first->score != second->score)
        return first->score < second->score ? 1 : -1;
    return (first->tool > second->tool) - (first->tool < second->tool);
}

ToolEntries tool_index_search(const ToolIndex *index, Arena *arena, const char *query) {
    Bytes asked = bytes_trim(bytes_of(query));
    if (asked.size == 0)
        return index->tools;
    AUTO_ARENA Arena *scratch = arena_new();
    Ranked *ranked = NEW_ARRAY(scratch, Ranked, index->tools.count);
    Texts words = words_of(scratch, asked, true), stems = {0};
    for (size_t i = 0; i < words.count && stems.count < QUERY_WORDS_MAX; i++) {
        const char *stem = stem_of(scratch, words.items[i]);
        if (texts_contain(stems, stem))
            continue;
        PUSH(scratch, &stems, stem);
        score_word(index, stem, ranked);
    }
    demote_deleting(index, scratch, stems, ranked);
    const Json *named = map_get(index->by_name, asked);
    for (size_t i = 0; i < index->tools.count; i++) {
        double focus = 1;
        for (Place place = IN_NAME; place <= IN_SUMMARY; place++)
            focus += fmin(1, ranked[i].covered.in[place] / fmax(1, index->lengths[i].terms[place])) / 2;
        ranked[i] = (Ranked){i, index->tools.items[i] == named ? INFINITY : ranked[i].score * focus};
    }
    qsort(ranked, index->tools.count, sizeof *ranked, by_score);
    ToolEntries found = {0};
    for (size_t i = 0; i < index->tools.count && ranked[i].score > 0; i++)
        PUSH(arena, &found, index->tools.items[ranked[i].tool]);
    return found;
}

static int by_names(const void *left, const void *right) {
    const Term *first = left, *second = right;
    return first->names != second->names ? (first->names < second->names ? 1 : -1)
                                         : strcmp(first->word, second->word);
}

Texts tool_index_topics(const ToolIndex *index, Arena *arena, size_t most) {
    LIST(Term) terms = {0};
    for (MapCursor at = {0}; map_next(index->terms, &at);)
        if (((const Term *)at.value)->names > 0)
            PUSH(arena, &terms, *(const Term *)at.value);
    if (terms.count > 0)
        qsort(terms.items, terms.count, sizeof *terms.items, by_names);
    Texts topics = {0};
    for (size_t i = 0; i < terms.count && i < most; i++)
        PUSH(arena, &topics, terms.items[i].word);
    return topics;
}
