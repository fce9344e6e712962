/* Shorthand for sockets and monitors. */
#include "harness.h"

#include <netinet/in.h>

void *context;
const char *event_endpoint;
static void *opened[1024];
static size_t opened_count;

void without_extensions(void) {
    MUST(setenv("ZESTMQ_EXTENSIONS", "off", 1) == 0);
}

void *open_socket(int type) {
    void *socket = zmq_socket(context, type);
    MUST(socket && opened_count < COUNT(opened));
    set(socket, ZMQ_LINGER, 0);
    set(socket, ZMQ_RCVTIMEO, PATIENCE_MS);
    set(socket, ZMQ_SNDTIMEO, PATIENCE_MS);
    return opened[opened_count++] = socket;
}

void *named_socket(int type, const char *routing_id) {
    void *socket = open_socket(type);
    set_text(socket, ZMQ_ROUTING_ID, routing_id);
    return socket;
}

void close_socket(void *socket) {
    for (size_t i = 0; i < opened_count; i++)
        if (opened[i] == socket) opened[i] = NULL;
    MUST(zmq_close(socket) == 0);
}

void end_context(void) {
    if (!context) return;
    /* libzmq stalls on a monitor whose reader has gone, unless it is shutting down. */
    MUST(zmq_ctx_shutdown(context) == 0);
    for (size_t i = 0; i < opened_count; i++)
        if (opened[i]) close_socket(opened[i]);
    MUST(zmq_ctx_term(context) == 0);
    context = NULL;
}

void set(void *socket, int option, int value) {
    MUST(zmq_setsockopt(socket, option, &value, sizeof value) == 0);
}

void set_text(void *socket, int option, const char *value) {
    char bytes[strlen(value) + 1];
    MUST(zmq_setsockopt(socket, option, bytes, unescape(value, strlen(value), bytes)) == 0);
}

int get(void *socket, int option) {
    int value;
    return zmq_getsockopt(socket, option, &value, &(size_t){sizeof value}) == 0 ? value : -1;
}

int events(void *socket) { return get(socket, ZMQ_EVENTS); }

const char *last_endpoint(void *socket) {
    char endpoint[256];
    MUST(zmq_getsockopt(socket, ZMQ_LAST_ENDPOINT, endpoint, &(size_t){sizeof endpoint}) == 0);
    return text("%s", endpoint);
}

const char *bind_tcp(void *socket) {
    MUST(zmq_bind(socket, "tcp://127.0.0.1:*") == 0);
    return last_endpoint(socket);
}

const char *unused_endpoint(void) {
    /* Bound but not listening, which keeps the port from the scenarios that run beside this one. */
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int holder = socket(AF_INET, SOCK_STREAM, 0);
    MUST(setsockopt(holder, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0);
    MUST(bind(holder, &address, sizeof address) == 0);
    MUST(getsockname(holder, &address, &(socklen_t){sizeof address}) == 0);
    return text("tcp://127.0.0.1:%d", ntohs(address.sin_port));
}

static const char *fresh_name(void) {
    static int names;
    return text("inproc://name-%d", names++);
}

const char *link_inproc(void *binder, void *connector) {
    const char *endpoint = fresh_name();
    MUST(zmq_bind(binder, endpoint) == 0 && zmq_connect(connector, endpoint) == 0);
    events(binder), events(connector);
    return endpoint;
}

const char *link_tcp(void *binder, void *connector) {
    void *ends[] = {binder, connector}, *monitors[2];
    for (int i = 0; i < 2; i++) monitors[i] = watch(ends[i], ZMQ_EVENT_HANDSHAKE_SUCCEEDED);
    const char *endpoint = bind_tcp(binder);
    MUST(zmq_connect(connector, endpoint) == 0);
    for (int i = 0; i < 2; i++) {
        await_event(monitors[i], ZMQ_EVENT_HANDSHAKE_SUCCEEDED);
        MUST(zmq_socket_monitor(ends[i], NULL, 0) == 0);
        events(ends[i]);
    }
    return endpoint;
}

static int send_frames(void *socket, const char *message, int flags) {
    char frame[strlen(message) + 1];
    for (;;) {
        size_t length = strcspn(message, "|");
        int more = message[length] ? ZMQ_SNDMORE : 0;
        if (zmq_send(socket, frame, unescape(message, length, frame), flags | more) < 0) return -1;
        if (!more) return 0;
        message += length + 1;
    }
}

int try_put(void *socket, const char *message) {
    events(socket);
    return send_frames(socket, message, ZMQ_DONTWAIT);
}

void put(void *socket, const char *message) {
    events(socket);
    MUST(send_frames(socket, message, 0) == 0);
}

const char *take(void *socket) {
    const char *message = NULL;
    zmq_msg_t frame;
    zmq_msg_init(&frame);
    do {
        if (zmq_msg_recv(&frame, socket, 0) < 0) return outcome(-1);
        const char *shown = escaped(zmq_msg_data(&frame), zmq_msg_size(&frame));
        message = message ? text("%s|%s", message, shown) : shown;
    } while (zmq_msg_more(&frame));
    zmq_msg_close(&frame);
    return message;
}

const char *take_none(void *socket) {
    set(socket, ZMQ_RCVTIMEO, SILENCE_MS);
    const char *message = take(socket);
    set(socket, ZMQ_RCVTIMEO, PATIENCE_MS);
    return message;
}

int fill(void *socket, const char *message) {
    int sent = 0;
    while (sent < 5000 && try_put(socket, message) == 0) sent++;
    return sent;
}

int drain(void *socket) {
    int received = 0;
    while (strcmp(take_none(socket), "EAGAIN") != 0) MUST(++received < 100000);
    return received;
}

bool becomes(void *socket, short event) {
    return zmq_poll(&(zmq_pollitem_t){.socket = socket, .events = event}, 1, PATIENCE_MS) == 1;
}

void *watch(void *socket, int events) {
    const char *endpoint = fresh_name();
    void *monitor = open_socket(ZMQ_PAIR);
    MUST(zmq_socket_monitor(socket, endpoint, events) == 0 && zmq_connect(monitor, endpoint) == 0);
    return monitor;
}

static int read_event(void *monitor, int *value) {
    char head[6], endpoint[256] = "";
    uint16_t event;
    MUST(zmq_recv(monitor, head, sizeof head, 0) == sizeof head && get(monitor, ZMQ_RCVMORE));
    MUST(zmq_recv(monitor, endpoint, sizeof endpoint - 1, 0) >= 0 && !get(monitor, ZMQ_RCVMORE));
    memcpy(&event, head, 2), memcpy(value, head + 2, 4);
    event_endpoint = text("%s", endpoint);
    return event;
}

const char *next_event(void *monitor) {
    static const char *const names[] = {
        "CONNECTED", "CONNECT_DELAYED", "CONNECT_RETRIED", "LISTENING", "BIND_FAILED", "ACCEPTED",
        "ACCEPT_FAILED", "CLOSED", "CLOSE_FAILED", "DISCONNECTED", "MONITOR_STOPPED",
        "FAILED_NO_DETAIL", "HANDSHAKE_SUCCEEDED", "FAILED_PROTOCOL", "FAILED_AUTH"};
    int value, event = read_event(monitor, &value);
    const char *name = names[__builtin_ctz(event)];
    switch (event) {
    case ZMQ_EVENT_CONNECT_DELAYED:
    case ZMQ_EVENT_BIND_FAILED:
    case ZMQ_EVENT_HANDSHAKE_FAILED_NO_DETAIL: return text("%s %s", name, strerrorname_np(value));
    case ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL: return text("%s %#x", name, value);
    case ZMQ_EVENT_HANDSHAKE_FAILED_AUTH:
    case ZMQ_EVENT_HANDSHAKE_SUCCEEDED:
    case ZMQ_EVENT_MONITOR_STOPPED: return text("%s %d", name, value);
    default: return name;
    }
}

int await_event(void *monitor, int event) {
    int value;
    while (read_event(monitor, &value) != event) {}
    return value;
}

const char *take_or_event(void *socket, void *monitor) {
    zmq_pollitem_t either[] = {{socket, 0, ZMQ_POLLIN, 0}, {monitor, 0, ZMQ_POLLIN, 0}};
    zmq_poll(either, COUNT(either), PATIENCE_MS);
    return either[0].revents ? take(socket) : next_event(monitor);
}
