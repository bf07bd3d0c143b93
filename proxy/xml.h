/* XML as JSON, enough to find the fault in an error that a vendor sent as XML though JSON was asked for. */
#pragma once

#include "lib/wire/json.h"

/* The root element: its attributes and children are members, and an element with only text is a string. Of
 * children with one name the first is kept. NULL for what is not XML, has a DTD, or is past 1 MiB. */
Json *xml_as_json(Arena *arena, Bytes text);
