#pragma once

#include "lib/store/workspaces.h"
