#include "lib/wire/link.h"

const Shape link_call_shape =
    SHAPE(LinkCall, {TEXT_FIELD("method", LinkCall, method), .required = true, .max = 32},
          {TEXT_FIELD("target", LinkCall, target), .required = true},
          {TEXT_MAP_FIELD("headers", LinkCall, headers)});

static const Field reply_fields[] = {
    {INT_FIELD("status", LinkReply, status), .required = true, .min = 200, .max = 999},
    {TEXT_MAP_FIELD("headers", LinkReply, headers)},
    {TEXT_FIELD("denied", LinkReply, denied)},
    {TEXT_FIELD("message", LinkReply, message)},
    {0},
};
const Shape link_reply_shape = {.size = sizeof(LinkReply), .fields = reply_fields, .open = true};

static const Shape destination_shape =
    SHAPE(Destination, {TEXT_FIELD("host", Destination, host), .required = true, .max = 255},
          {INT_FIELD("port", Destination, port), .required = true, .max = 65535},
          {TEXT_FIELD("reason", Destination, reason), .max = 64},
          {TEXT_FIELD("message", Destination, message), .max = KIB});

const Shape destinations_shape = SHAPE(Destinations,
                                       {OBJECTS_FIELD("list", Destinations, list, &destination_shape),
                                        .required = true, .min = 1, .max = LINK_CONNECTIONS_MAX},
                                       {BOOL_FIELD("open", Destinations, open)});

const Shape egress_setup_shape =
    SHAPE(EgressSetup, {TEXT_FIELD("address", EgressSetup, address), .required = true},
          {TEXT_FIELD("token", EgressSetup, token), .required = true},
          {ENUM_FIELD("network", EgressSetup, network, network_mode_names), .required = true},
          {TEXTS_FIELD("allowedDomains", EgressSetup, allowed_domains)},
          {TEXTS_FIELD("allowedAddressRanges", EgressSetup, allowed_address_ranges)},
          {BOOL_FIELD("lasting", EgressSetup, lasting)},
          {TEXTS_FIELD("modelProfiles", EgressSetup, model_profiles)});

bool grant_in_process_session(const Grant *grant) {
    return grant->session && grant->session->kind == SESSION_PROCESS;
}
