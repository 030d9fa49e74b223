"""The layout model, which proposes the regions of a page."""
