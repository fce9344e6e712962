/* Old programs include this for functions that are now in zmq.h. */
#include "zmq.h"
