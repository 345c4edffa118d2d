"""The candidate sources of a blended list.

To add one, name it in `settings/ranking.py` and write a module of that name here, with:

- `SIGNALS`, a dict of `Signal` by name;
- `recall(context, weights)`, which gives its `Candidates`, or None if it has nothing to go on.
  `weights` are those of its own signals;
- if it starts from the user's items, `ties(state, given, rows)`: how strongly each given item leads
  to each row, in shape (given, rows). That names the item behind a recommendation.
"""
