"""The frames and scenes of a video."""
