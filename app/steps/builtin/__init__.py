"""The steps that come with Tidemill. Each registers by entry point, as a plug-in does."""
