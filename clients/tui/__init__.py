"""The terminal UI. `launch` is the way in.

A `cockpit` holds what every terminal of one tree shares; a `seat` is what one terminal shows; an `app`
puts a seat on a Textual screen. `drawing/` turns state into rows, and `commands/` holds what people can ask.
"""
