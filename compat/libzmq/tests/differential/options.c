/* Every option number against every kind of value. */
#include "harness.h"

#include <limits.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

/* Later numbers are not in 4.3.4, and GSSAPI depends on how libzmq was built. */
enum { LAST_OPTION = ZMQ_PRIORITY };

static bool is_gssapi(int option) {
    return (option >= ZMQ_GSSAPI_SERVER && option <= ZMQ_GSSAPI_PLAINTEXT) ||
           option == ZMQ_GSSAPI_PRINCIPAL_NAMETYPE || option == ZMQ_GSSAPI_SERVICE_PRINCIPAL_NAMETYPE;
}

/* Reads into buffers of each size that matters. Only a change from the last size is shown. */
static const char *readings(void *socket, int option) {
    static const size_t sizes[] = {0, 1, 4, 8, 32, 40, 41, 300};
    const char *all = "", *previous = "";
    for (size_t i = 0; i < COUNT(sizes); i++) {
        char value[300] = "";
        size_t size = sizes[i];
        int result = zmq_getsockopt(socket, option, value, &size);
        const char *shown = result       ? outcome(-1)
                            : option == ZMQ_FD ? text("%zu bytes", size)
                            : size > 41  ? text("%zu bytes ending %s", size, escaped(value + size - 2, 2))
                                         : text("'%s'", escaped(value, size));
        if (strcmp(shown, previous)) all = text("%s %zu:%s", all, sizes[i], shown);
        previous = shown;
    }
    return all + 1;
}

/* Sets the value on a new socket; if that works, shows what is read back and the mechanism. */
static const char *effect(int type, int option, const void *value, size_t size) {
    void *socket = zmq_socket(context, type);
    while (!socket && errno == EMFILE) socket = zmq_socket(context, type); /* closing takes a while */
    const char *shown = zmq_setsockopt(socket, option, value, size)
                            ? outcome(-1)
                            : text("%s /%d", readings(socket, option), get(socket, ZMQ_MECHANISM));
    zmq_close(socket);
    return shown;
}

SCENARIO(option_defaults) {
    void *socket = zmq_socket(context, ZMQ_DEALER);
    for (int option = -1; option <= LAST_OPTION; option++)
        if (!is_gssapi(option)) note(text("%d", option), readings(socket, option));
    zmq_close(socket);
}

SCENARIO(option_defaults_by_type) {
    for (int type = ZMQ_PAIR; type <= ZMQ_CHANNEL; type++) {
        void *socket = zmq_socket(context, type);
        note(text("type %d", type), text("type %d, linger %d, events %d", get(socket, ZMQ_TYPE),
                                         get(socket, ZMQ_LINGER), events(socket)));
        zmq_close(socket);
    }
}

SCENARIO(option_values) {
    static const int numbers[] = {INT_MIN, -2, -1, 0, 1, 2, 199, 6553599, 6553600, INT_MAX};
    static const int64_t wide[] = {-2, -1, 0, INT64_MAX};
    static const size_t sizes[] = {0, 1, 3, 15, 16, 17, 32, 40, 41, 255, 256};
    for (int option = -1; option <= LAST_OPTION; option++) {
        if (is_gssapi(option)) continue;
        const char *all = "";
        for (size_t i = 0; i < COUNT(numbers); i++)
            all = text("%s[%s]", all, effect(ZMQ_DEALER, option, &numbers[i], sizeof(int)));
        for (size_t i = 0; i < COUNT(wide); i++)
            all = text("%s[%s]", all, effect(ZMQ_DEALER, option, &wide[i], sizeof(int64_t)));
        for (size_t i = 0; i < COUNT(sizes); i++) {
            char letters[257] = "";
            memset(letters, 'a', sizes[i] == 41 ? 40 : sizes[i]);
            all = text("%s[%s]", all, effect(ZMQ_DEALER, option, letters, sizes[i]));
        }
        all = text("%s[%s]", all, effect(ZMQ_DEALER, option, NULL, 0));
        bool ever_taken = strchr(all, '/');
        note(text("%d", option), ever_taken ? all : "always refused");
    }
}

SCENARIO(options_of_one_type) {
    static const int options[] = {
        ZMQ_SUBSCRIBE, ZMQ_UNSUBSCRIBE, ZMQ_ROUTER_MANDATORY, ZMQ_ROUTER_RAW, ZMQ_ROUTER_HANDOVER,
        ZMQ_PROBE_ROUTER, ZMQ_REQ_CORRELATE, ZMQ_REQ_RELAXED, ZMQ_CONNECT_ROUTING_ID,
        ZMQ_STREAM_NOTIFY, ZMQ_XPUB_VERBOSE, ZMQ_XPUB_VERBOSER, ZMQ_XPUB_NODROP, ZMQ_XPUB_MANUAL,
        ZMQ_XPUB_MANUAL_LAST_VALUE, ZMQ_XPUB_WELCOME_MSG, ZMQ_INVERT_MATCHING, ZMQ_CONFLATE};
    for (size_t i = 0; i < COUNT(options); i++)
        for (int type = ZMQ_PAIR; type <= ZMQ_STREAM; type++) {
            const char *all = text("[%s]", effect(type, options[i], "", 0));
            for (int value = -1; value <= 2; value++)
                all = text("%s[%s]", all, effect(type, options[i], &value, sizeof value));
            note(text("%d on type %d", options[i], type), all);
        }
}

SCENARIO(options_that_choose_the_mechanism) {
    static const struct { int option; const void *value; size_t size; } steps[] = {
        {ZMQ_PLAIN_SERVER, "\1\0\0", 4}, {ZMQ_PLAIN_SERVER, "\0\0\0", 4},
        {ZMQ_CURVE_SERVER, "\1\0\0", 4}, {ZMQ_CURVE_SERVER, "\0\0\0", 4},
        {ZMQ_PLAIN_USERNAME, "me", 2},   {ZMQ_PLAIN_PASSWORD, NULL, 0},
        {ZMQ_CURVE_SECRETKEY, "0123456789abcdef0123456789abcdef", 32},
        {ZMQ_CURVE_SERVERKEY, "0123456789abcdef0123456789abcdef", 32}};
    for (size_t first = 0; first < COUNT(steps); first++)
        for (size_t second = 0; second < COUNT(steps); second++) {
            void *socket = open_socket(ZMQ_DEALER);
            zmq_setsockopt(socket, steps[first].option, steps[first].value, steps[first].size);
            zmq_setsockopt(socket, steps[second].option, steps[second].value, steps[second].size);
            note(text("%zu then %zu", first, second),
                 text("%d %d %d %s", get(socket, ZMQ_MECHANISM), get(socket, ZMQ_PLAIN_SERVER),
                      get(socket, ZMQ_CURVE_SERVER), readings(socket, ZMQ_PLAIN_USERNAME)));
        }
}

SCENARIO(context_options) {
    static const int values[] = {-1, 0, 1, 5, INT_MAX};
    for (int option = -1; option <= ZMQ_BLOCKY + 1; option++) {
        if (option == 10) continue; /* a draft */
        void *fresh = zmq_ctx_new();
        const char *all = outcome((errno = 0, zmq_ctx_get(fresh, option)));
        for (size_t i = 0; i < COUNT(values); i++) {
            const char *result = outcome(zmq_ctx_set(fresh, option, values[i]));
            all = text("%s [%s %s]", all, result, outcome((errno = 0, zmq_ctx_get(fresh, option))));
        }
        note(text("%d", option), all);
        zmq_ctx_term(fresh);
    }
}

SCENARIO(sockets_inherit_from_the_context) {
    zmq_ctx_set(context, ZMQ_BLOCKY, 0), zmq_ctx_set(context, ZMQ_IPV6, 1);
    void *socket = zmq_socket(context, ZMQ_PUSH);
    SEE(get(socket, ZMQ_LINGER));
    SEE(get(socket, ZMQ_IPV6));
    zmq_close(socket);
}

SCENARIO(options_reach_the_system_socket) {
    static const struct { int option, value, level, name; } table[] = {
        {ZMQ_SNDBUF, 40000, SOL_SOCKET, SO_SNDBUF},
        {ZMQ_RCVBUF, 50000, SOL_SOCKET, SO_RCVBUF},
        {ZMQ_TOS, 0x28, IPPROTO_IP, IP_TOS},
        {ZMQ_TCP_KEEPALIVE, 1, SOL_SOCKET, SO_KEEPALIVE},
        {ZMQ_TCP_KEEPALIVE_CNT, 4, IPPROTO_TCP, TCP_KEEPCNT},
        {ZMQ_TCP_KEEPALIVE_IDLE, 33, IPPROTO_TCP, TCP_KEEPIDLE},
        {ZMQ_TCP_KEEPALIVE_INTVL, 7, IPPROTO_TCP, TCP_KEEPINTVL},
        {ZMQ_TCP_MAXRT, 12000, IPPROTO_TCP, TCP_USER_TIMEOUT},
        {ZMQ_BACKLOG, 5, IPPROTO_TCP, TCP_NODELAY}};
    for (int tuned = 0; tuned < 2; tuned++) {
        void *ends[] = {open_socket(ZMQ_PAIR), open_socket(ZMQ_PAIR)}, *monitors[2];
        for (int end = 0; end < 2; end++) {
            for (size_t i = 0; tuned && i < COUNT(table); i++) set(ends[end], table[i].option, table[i].value);
            monitors[end] = watch(ends[end], ZMQ_EVENT_ALL);
        }
        zmq_connect(ends[1], bind_tcp(ends[0]));
        for (int end = 0; end < 2; end++) {
            int fd = await_event(monitors[end], end ? ZMQ_EVENT_CONNECTED : ZMQ_EVENT_ACCEPTED), value;
            await_event(monitors[end], ZMQ_EVENT_HANDSHAKE_SUCCEEDED);
            /* The kernel adjusts buffers that were left to it. */
            for (size_t i = tuned ? 0 : 2; i < COUNT(table); i++) {
                MUST(getsockopt(fd, table[i].level, table[i].name, &value, &(socklen_t){sizeof value}) == 0);
                note(text("tuned %d, end %d, option %d", tuned, end, table[i].option), outcome(value));
            }
        }
    }
}

SCENARIO(listener_options) {
    void *pull = open_socket(ZMQ_PULL), *monitor = watch(pull, ZMQ_EVENT_LISTENING);
    set(pull, ZMQ_BACKLOG, 7), set_text(pull, ZMQ_BINDTODEVICE, "lo");
    bind_tcp(pull);
    int fd = await_event(monitor, ZMQ_EVENT_LISTENING), reuse;
    char device[16] = "";
    struct tcp_info info;
    getsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, device, &(socklen_t){sizeof device});
    getsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &reuse, &(socklen_t){sizeof reuse});
    getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info});
    SHOW(device);
    SEE(reuse);
    note("backlog", outcome(info.tcpi_sacked)); /* where Linux reports it for a listener */
}
