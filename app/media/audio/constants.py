"""What sniffing shares with the readers of recordings."""

MOST_HOURS = 100

# Starts a recording's format, which stored results are keyed by. The demuxer's name follows.
FFMPEG = "ffmpeg/"
