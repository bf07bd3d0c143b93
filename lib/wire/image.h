/* The kinds of picture that a result may carry, known by their content and never by a name. Pure. */
#pragma once

#include "lib/base/text.h"

typedef enum { IMAGE_NONE, IMAGE_PNG, IMAGE_JPEG } ImageType;
extern const char *const image_type_names[]; /* their media types */

ImageType image_type_of(Bytes image);
/* In pixels, as its header says; 0 if that says nothing. */
int64_t image_longer_side(Bytes image);
