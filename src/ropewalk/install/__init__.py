"""Wires ropewalk into the coding agents on this machine, undoes that, and checks it.

A module of `clients/` says what one client needs, and `installer` makes its files so.
"""
