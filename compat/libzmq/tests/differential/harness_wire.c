/* A peer made of a plain TCP socket, to see and choose every byte. */
#include "harness.h"

#include <endian.h>
#include <netinet/in.h>
#include <poll.h>

enum { LONG_FLAG = 2, COMMAND_FLAG = 4 };

static bool readable(int fd, int timeout) {
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, timeout) == 1;
}

static bool read_all(int fd, void *buffer, size_t size) {
    if (size == 0) return true;
    MUST(readable(fd, PATIENCE_MS));
    return recv(fd, buffer, size, MSG_WAITALL) == (ssize_t)size;
}

static struct sockaddr_in loopback(const char *endpoint) {
    int port = atoi(strrchr(endpoint, ':') + 1);
    return (struct sockaddr_in){AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {0}};
}

int wire_listen(const char **endpoint) {
    struct sockaddr_in address = loopback(":0");
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    MUST(bind(fd, &address, sizeof address) == 0 && listen(fd, 16) == 0);
    MUST(getsockname(fd, &address, &(socklen_t){sizeof address}) == 0);
    *endpoint = text("tcp://127.0.0.1:%d", ntohs(address.sin_port));
    return fd;
}

int wire_accept(int listener) {
    MUST(readable(listener, PATIENCE_MS));
    return accept(listener, NULL, NULL);
}

int wire_connect(const char *endpoint) {
    struct sockaddr_in address = loopback(endpoint);
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    MUST(connect(fd, &address, sizeof address) == 0);
    return fd;
}

/* Writes ignore errors: a scenario learns of a closed connection by reading. */
void wire_put(int fd, const char *bytes) {
    char buffer[strlen(bytes) + 1];
    send(fd, buffer, unescape(bytes, strlen(bytes), buffer), MSG_NOSIGNAL);
}

void wire_write_frame(int fd, int flags, const void *body, size_t size) {
    char frame[9 + size];
    size_t head = size > 255 || flags & LONG_FLAG ? 9 : 2;
    frame[0] = flags | (head == 9 ? LONG_FLAG : 0);
    memcpy(frame + 1, &(uint64_t){htobe64(size)}, 8);
    frame[head - 1] = size;
    memcpy(frame + head, body, size);
    send(fd, frame, head + size, MSG_NOSIGNAL);
}

void wire_put_frame(int fd, int flags, const char *body) {
    char bytes[strlen(body) + 1];
    wire_write_frame(fd, flags, bytes, unescape(body, strlen(body), bytes));
}

long wire_read_frame(int fd, int *flags, char body[static 1024]) {
    unsigned char first;
    uint64_t size = 0;
    if (!read_all(fd, &first, 1)) return -1;
    size_t width = first & LONG_FLAG ? 8 : 1;
    if (!read_all(fd, (char *)&size + 8 - width, width)) return -1;
    *flags = first, size = be64toh(size);
    MUST(size <= 1024);
    return read_all(fd, body, size) ? (long)size : -1;
}

const char *wire_take(int fd, size_t size) {
    char bytes[size];
    return read_all(fd, bytes, size) ? escaped(bytes, size) : "closed";
}

const char *wire_take_frame(int fd) {
    char body[1024];
    int flags;
    long size = wire_read_frame(fd, &flags, body);
    return size < 0 ? "closed" : text("%02X %s", flags, escaped(body, size));
}

bool wire_silent(int fd) { return !readable(fd, 3 * SILENCE_MS); }

bool wire_closes(int fd) {
    char ignored[4096];
    for (long limit = now_ms() + PATIENCE_MS; now_ms() < limit && readable(fd, PATIENCE_MS);)
        if (recv(fd, ignored, sizeof ignored, 0) <= 0) return true;
    return false;
}

void wire_put_greeting(int fd, int minor, const char *mechanism) {
    unsigned char greeting[64] = {0xFF, [9] = 0x7F, 3, minor};
    strcpy((char *)greeting + 12, mechanism);
    send(fd, greeting, sizeof greeting, MSG_NOSIGNAL);
}

void wire_greet(int fd, int minor, const char *mechanism) {
    wire_put_greeting(fd, minor, mechanism);
    wire_take(fd, 64);
}

void wire_put_ready(int fd, const char *type) {
    const char *ready = text("%%05READY%%0BSocket-Type%%00%%00%%00%%%02zX%s", strlen(type), type);
    wire_put_frame(fd, COMMAND_FLAG, ready);
}

void wire_handshake(int fd, int minor, const char *type) {
    wire_greet(fd, minor, "NULL");
    wire_put_ready(fd, type);
    MUST(strstr(wire_take_frame(fd), "READY"));
}

int wire_peer(void *socket, int minor, const char *type) {
    void *monitor = watch(socket, ZMQ_EVENT_HANDSHAKE_SUCCEEDED);
    int fd = wire_connect(bind_tcp(socket));
    wire_handshake(fd, minor, type);
    await_event(monitor, ZMQ_EVENT_HANDSHAKE_SUCCEEDED);
    MUST(zmq_socket_monitor(socket, NULL, 0) == 0);
    events(socket);
    return fd;
}
