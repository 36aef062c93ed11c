"""Rebuilding a brain from thick sections, by the four steps of Chen et al. 2023 (2.2).

1. `survey` finds a section's two cut surfaces, the image on each, and its brightness by depth.
2. `joints` matches the opposing faces of neighbouring sections.
3. `reconstruction` orders and turns the sections, and `spreading` shares out the corrections.
4. `rebuilt` warps any box of the brain from the sections.
"""
