#include "lib/wire/started.h"

const Shape started_program_shape =
    SHAPE(StartedProgram, {TIME_FIELD("time", StartedProgram, time), .required = true},
          {TEXT_FIELD("path", StartedProgram, path), .required = true, .max = 16 * KIB},
          {TEXTS_FIELD("argv", StartedProgram, argv), .always = true},
          {BOOL_FIELD("truncated", StartedProgram, truncated)});
