/* What the two halves of libzmq's driver share. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zmq.h>

#define CHECK(ok) ((ok) ? (void)0 : (perror(#ok), exit(1)))

extern void *context;
extern const char *endpoint, *mode;
extern long size, count, width, topics;

double now(void);
int number(const char *key);
void set(void *socket, int option, int value);
void use_curve(void *socket, int is_server);
void report_latency(double *micros);
void *play_everyday(void *role);
