"""Whole applications, measured on libzmq and on zestmq."""
