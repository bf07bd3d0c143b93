/* One listener's handling of a request: route, authenticate, decode, call the handler, answer, measure. */
#pragma once

#include "gateway/frame/gateway.h"

typedef struct Site Site;

/* Lives as long as the gateway. */
Site *site_new(Gateway *gateway, Listener listener);
/* An HttpHandler, whose context is the site. */
void site_serve(HttpRequest *http, void *context);
