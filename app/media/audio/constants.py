"""What sniffing shares with the readers of recordings."""

MOST_HOURS = 100

# Starts the format of a file that FFmpeg reads. Its samples differ a little from libsndfile's.
FFMPEG = "ffmpeg/"
INSTALL_FFMPEG = "Install Tidemill's `video` extra: pip install 'tidemill[video]'."
