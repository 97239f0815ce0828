"""Turns telemetry into calls. It has no sockets and no clock.

    body or file -> record -> account -> group -> Call

A *record* is one span or event. A format in `formats` reads it as an *account*: what one emitter says of one call.
Several emitters may tell of the same call, at different times, so accounts are held for a while and put into *groups*.
A group becomes one Call, made of the fullest of its accounts. Start at `intake.py`.
"""
