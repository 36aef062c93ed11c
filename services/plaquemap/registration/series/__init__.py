"""Placing a series of sections in an atlas without blockface photographs.

`chain` aligns the sections to each other, `search` and `refining` find where and at what angle
they were cut, and `smoothing` reconciles the atlas with the neighbours. `fit` runs these.
`anchored` takes the places from QuickNII or DeepSlice instead. `verdict` judges either.
"""
