"""Speech to text with Whisper. `transcription` is the way in."""
