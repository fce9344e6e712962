cmake_minimum_required(VERSION 3.10)
project(tour C)
find_package(ZeroMQ 4.3 CONFIG REQUIRED)

add_executable(tour tour.c)
target_link_libraries(tour libzmq)
add_executable(tour-static tour.c)
target_link_libraries(tour-static libzmq-static)
