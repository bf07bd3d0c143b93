#include "lib/wire/ops/offer.h"

void offer_choices(const OpOffer *offer, const char *property, Texts choices) {
    Json *properties = json_get(offer->schema, "properties");
    if (choices.count == 0)
        json_remove(properties, property);
    else
        json_set(json_get(properties, property), "enum", json_new_texts(offer->arena, choices));
}

void offer_list(OpOffer *offer, const char *lead, Texts items) {
    if (items.count > 0)
        buffer_printf(&offer->description, " %s: %s.", lead, texts_join(offer->arena, items, ", "));
}

Texts offer_definitions(const OpOffer *offer, bool profiles) {
    Texts names = {0};
    for (size_t i = 0; i < json_count(offer->definitions); i++) {
        const Json *definition = json_at(offer->definitions, i);
        const char *name = json_get_text(definition, "name");
        if (name && (json_get(definition, "profile") != NULL) == profiles &&
            manifest_allows_tool(offer->manifest, name))
            PUSH(offer->arena, &names, name);
    }
    return names;
}

bool offer_has_programs(const OpOffer *offer) {
    return offer->mode == SANDBOX_DANGER_FULL_ACCESS || offer->manifest->allowed_executables.count > 0;
}
