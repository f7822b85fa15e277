"""Custom operators: a user's own code, with the checks, cost and trace of a built-in operator.

`operator` makes the declaration. Each `of_` module runs one kind of implementation behind it.
"""
