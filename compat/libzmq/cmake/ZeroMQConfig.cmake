# For find_package(ZeroMQ), with libzmq's names: the targets libzmq and libzmq-static, and the
# variables ZeroMQ_INCLUDE_DIR, ZeroMQ_LIBRARY and ZeroMQ_STATIC_LIBRARY.

get_filename_component(ZeroMQ_INCLUDE_DIR "${CMAKE_CURRENT_LIST_DIR}/../../../include" ABSOLUTE)
get_filename_component(ZeroMQ_LIBRARY "${CMAKE_CURRENT_LIST_DIR}/../../libzmq.so.5" ABSOLUTE)
get_filename_component(ZeroMQ_STATIC_LIBRARY "${CMAKE_CURRENT_LIST_DIR}/../../libzmq.a" ABSOLUTE)

if(NOT TARGET libzmq)
  add_library(libzmq SHARED IMPORTED)
  set_target_properties(libzmq PROPERTIES
    IMPORTED_LOCATION "${ZeroMQ_LIBRARY}"
    IMPORTED_SONAME libzmq.so.5
    INTERFACE_INCLUDE_DIRECTORIES "${ZeroMQ_INCLUDE_DIR}")
endif()

if(NOT TARGET libzmq-static)
  add_library(libzmq-static STATIC IMPORTED)
  set_target_properties(libzmq-static PROPERTIES
    IMPORTED_LOCATION "${ZeroMQ_STATIC_LIBRARY}"
    INTERFACE_INCLUDE_DIRECTORIES "${ZeroMQ_INCLUDE_DIR}"
    INTERFACE_LINK_LIBRARIES "pthread;dl;m")
endif()
