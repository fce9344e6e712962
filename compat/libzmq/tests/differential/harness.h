/* Scenarios print what they observe; the same binary runs on both libraries and the two
 * transcripts are compared.
 *
 * Messages and wire bytes are written as text: '|' separates frames and %XX is one byte. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>
#include <zmq.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

/* Something that is due may take this long; something that is not is given this long to show. */
enum { PATIENCE_MS = 15000, SILENCE_MS = 120 };

/* Each scenario runs in its own process and empty directory, with a fresh context. */
#define SCENARIO(name) \
    static void name(void); \
    __attribute__((constructor)) static void enrol_##name(void) { enrol(#name, name); } \
    static void name(void)
void enrol(const char *name, void (*body)(void));
extern void *context;

/* ---- Observing ---- */

void note(const char *label, const char *value);
const char *text(const char *format, ...) __attribute__((format(printf, 1, 2)));
const char *outcome(long result); /* the number, or errno's name for -1 */
const char *escaped(const void *bytes, size_t size);
size_t unescape(const char *from, size_t length, char *to);
long now_ms(void);

#define SEE(call) note(#call, outcome(call))
#define SHOW(call) note(#call, call)

/* A step that only sets the scene: its failure ends the scenario. */
#define MUST(condition) ((condition) ? (void)0 : give_up(#condition, __FILE__, __LINE__))
_Noreturn void give_up(const char *what, const char *file, int line);

/* ---- Sockets ---- */

void without_extensions(void); /* for a scenario that compares a handshake byte for byte */
void *open_socket(int type); /* no linger, patient timeouts, closed when the scenario ends */
void *named_socket(int type, const char *routing_id);
void close_socket(void *socket);
void end_context(void);
void set(void *socket, int option, int value);
void set_text(void *socket, int option, const char *value);
int get(void *socket, int option);
int events(void *socket); /* also makes libzmq act on what other threads have told the socket */
const char *last_endpoint(void *socket);
const char *bind_tcp(void *socket);
const char *unused_endpoint(void); /* refuses connections until the scenario binds it */
const char *link_inproc(void *binder, void *connector);
const char *link_tcp(void *binder, void *connector); /* returns after both handshakes */

int try_put(void *socket, const char *message); /* 0, or -1 at the first refused frame */
void put(void *socket, const char *message);
const char *take(void *socket);
const char *take_none(void *socket); /* like take, where silence is expected */
int fill(void *socket, const char *message); /* how many go in before one is refused */
int drain(void *socket);                     /* how many come out before silence */
bool becomes(void *socket, short event);

/* ---- Monitors ---- */

void *watch(void *socket, int events);
const char *next_event(void *monitor); /* its name, and its value where that is predictable */
int await_event(void *monitor, int event); /* skips others, and returns the value */
const char *take_or_event(void *socket, void *monitor); /* whichever comes */
extern const char *event_endpoint;

/* ---- Peers that speak bytes ---- */

int wire_listen(const char **endpoint);
int wire_accept(int listener);
int wire_connect(const char *endpoint);
void wire_put(int fd, const char *bytes);
void wire_put_frame(int fd, int flags, const char *body);
void wire_write_frame(int fd, int flags, const void *body, size_t size);
long wire_read_frame(int fd, int *flags, char body[static 1024]); /* the size, or -1 once closed */
const char *wire_take(int fd, size_t size);
const char *wire_take_frame(int fd); /* "FLAGS BODY" */
bool wire_silent(int fd);
bool wire_closes(int fd); /* reads to the end */
void wire_put_greeting(int fd, int minor, const char *mechanism);
void wire_greet(int fd, int minor, const char *mechanism); /* also reads the other's greeting */
void wire_put_ready(int fd, const char *type);
void wire_handshake(int fd, int minor, const char *type);
int wire_peer(void *socket, int minor, const char *type); /* binds the socket and joins it */
